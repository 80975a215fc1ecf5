// The characters of UTF-8 text. An invalid byte counts as one character, which is not a space and
// has no case.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace sluice::strings {

// The bytes of the first or last character of a text that is not empty.
size_t first_character_size(std::string_view text);
size_t last_character_size(std::string_view text);

size_t wide_space_size(std::string_view text);

// The bytes of the first character if it has Unicode's property White_Space, and otherwise 0.
inline size_t space_size(std::string_view text) {
  const auto byte = static_cast<unsigned char>(text[0]);
  if (byte < 0x80) return byte == ' ' || (byte >= '\t' && byte <= '\r') ? 1 : 0;
  return byte == 0xC2 || (byte >= 0xE1 && byte <= 0xE3) ? wide_space_size(text) : 0;
}

std::string_view without_outer_spaces(std::string_view text);

// Maps each character to one other, whatever the process's locale.
enum class Case { kLower, kUpper };
void append_in_case(std::string& out, std::string_view text, Case wanted);

}  // namespace sluice::strings
