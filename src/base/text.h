// Pieces of messages.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace sluice {

// In double quotes, with quotes and control characters escaped, so a name cannot break a line.
std::string quote(std::string_view text);

// `; did you mean "name"?` for the nearest candidate, or nothing if none is close.
std::string suggest(std::string_view name, std::span<const std::string> candidates);

// "1 value", "3 values".
std::string counted(int64_t count, std::string_view noun);

// "12 bytes", "1.5 MiB".
std::string byte_size(int64_t bytes);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

}  // namespace sluice
