// Parses numbers in the forms that people and programs write.
#pragma once

#include <charconv>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>

#include "tensor/dtype.h"

namespace sluice {

enum class Parsed { kOk, kMalformed, kOutOfRange, kFraction };

template <class T>
std::errc parse_all(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

// A long double holds every 64-bit integer exactly, and has the range to tell an underflow from an
// overflow.
Parsed parse_unusual(std::string_view text, long double& value);

// For any element type but strings. Takes a plus or a typographic minus sign, "12.0" and "1e3" as
// integers, "nan" and "inf" as floats, and "true" and "false" as 1 and 0. Floats round to nearest.
template <class T>
Parsed parse_value(std::string_view text, T& value) {
  if constexpr (!std::same_as<T, bool>) {
    if (parse_all(text, value) == std::errc{}) return Parsed::kOk;
  }
  long double wide = 0;
  if (const Parsed parsed = parse_unusual(text, wide); parsed != Parsed::kOk) return parsed;
  using Limits = std::numeric_limits<T>;
  const bool in_range = wide >= Limits::lowest() && wide <= Limits::max();
  if (!in_range && (std::integral<T> || std::isfinite(wide))) return Parsed::kOutOfRange;
  if (std::integral<T> && wide != std::trunc(wide)) return Parsed::kFraction;
  value = static_cast<T>(wide);
  return Parsed::kOk;
}

template <NarrowFloat T>
Parsed parse_value(std::string_view text, T& value) {
  double wide = 0;
  if (const Parsed parsed = parse_value(text, wide); parsed != Parsed::kOk) return parsed;
  value = T(wide);
  return std::isinf(value) == std::isinf(wide) ? Parsed::kOk : Parsed::kOutOfRange;
}

// An error message, such as `"1.5" has a fraction, but INT64 is asked for`.
std::string explain(Parsed fault, std::string_view text, DType dtype);

}  // namespace sluice
