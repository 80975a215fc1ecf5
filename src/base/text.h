// Helpers for composing messages.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

// In double quotes, with quotes and control characters escaped, so a name cannot break a line.
std::string quote(std::string_view text);

// `; did you mean "name"?` for the nearest candidate, or nothing if none is close.
std::string suggest(std::string_view name, std::span<const std::string> candidates);
// Likewise among the names that `name_of` gives for `all`.
std::string suggest(std::string_view name, const auto& all, auto name_of) {
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const auto& each : all) names.emplace_back(std::invoke(name_of, each));
  return suggest(name, names);
}

// "1 value", "3 values".
std::string counted(int64_t count, std::string_view noun);

// "12 bytes", "1.5 MiB".
std::string byte_size(int64_t bytes);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

}  // namespace sluice
