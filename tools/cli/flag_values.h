// Parsers for flag values. Each throws std::invalid_argument, saying what was expected.
#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sluice::cli {

[[noreturn]] inline void bad_value(const std::string& wanted) {
  throw std::invalid_argument(wanted);
}

template <class T>
T number_in(const std::string& text, T least, const std::string& wanted) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || *end != '\0' || !(value >= least) || std::isinf(value))
    bad_value(wanted);
  return value;
}

template <class T>
T one_of(const std::string& text, const std::vector<std::pair<std::string, T>>& choices) {
  std::string wanted;
  for (const auto& [name, value] : choices) {
    if (name == text) return value;
    wanted += (wanted.empty() ? "one of " : ", ") + name;
  }
  bad_value(wanted);
}

// Parses a size such as "512M" or "1.5GiB", in powers of 1024.
inline int64_t bytes_in(const std::string& text) {
  const std::string wanted = "a size above 0, such as 512M or 4G";
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string unit = text.substr(digits);
  for (char& c : unit) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const size_t power = unit.empty() ? unit.npos : std::string_view("kmgt").find(unit[0]);
  double bytes = number_in(text.substr(0, digits), 0.0, wanted);
  if (power != unit.npos) {
    bytes = std::ldexp(bytes, 10 * static_cast<int>(power + 1));
    unit.erase(0, unit.substr(1) == "ib" ? 2 : 1);
  }
  if ((!unit.empty() && unit != "b") || bytes < 1 || bytes >= 0x1p63) bad_value(wanted);
  return static_cast<int64_t>(bytes);
}

// Parses a shape such as "1,3,-1,-1". An empty text is a scalar's shape.
inline std::vector<int64_t> sizes_in(const std::string& text, const std::string& wanted) {
  std::vector<int64_t> sizes;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    sizes.push_back(number_in<int64_t>(text.substr(start, end - start), -1, wanted));
    start = end + 1;
  }
  return sizes;
}

// An unset shell variable must not quietly turn the flag off.
inline std::string not_empty(const std::string& text, const std::string& wanted) {
  if (text.empty()) bad_value(wanted);
  return text;
}

}  // namespace sluice::cli
