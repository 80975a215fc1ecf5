#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sluice {

// Each gives nothing if its argument is not well-formed.
std::optional<std::u32string> to_utf32(std::string_view text);
std::optional<std::string> to_utf8(std::u32string_view text);

bool is_utf8(std::string_view text);

// Converts ASCII letters to lower case.
std::string lower_case(std::string_view text);

}  // namespace sluice
