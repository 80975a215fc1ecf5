#include "io/number.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "io/utf8.h"

namespace sluice {
namespace {

template <class T>
std::errc parse_all(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

// A long double holds every 64-bit integer exactly, and has the range to tell an underflow from an
// overflow.
Parsed parse_unusual(std::string_view text, long double& value) {
  constexpr std::string_view kMinusSign = "\u2212";
  std::string plain = lower_case(text);
  if (plain == "true" || plain == "false") plain = plain == "true" ? "1" : "0";
  if (plain.starts_with(kMinusSign)) plain.replace(0, kMinusSign.size(), "-");
  if (plain.starts_with('+') && !plain.starts_with("+-")) plain.erase(0, 1);
  const std::errc error = parse_all(plain, value);
  if (error == std::errc::invalid_argument) return Parsed::kMalformed;
  return error == std::errc{} ? Parsed::kOk : Parsed::kOutOfRange;
}

}  // namespace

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

template Parsed parse_value(std::string_view, bool&);
template Parsed parse_value(std::string_view, uint8_t&);
template Parsed parse_value(std::string_view, int32_t&);
template Parsed parse_value(std::string_view, int64_t&);
template Parsed parse_value(std::string_view, float&);
template Parsed parse_value(std::string_view, double&);

std::string explain(Parsed fault, std::string_view text, DType dtype) {
  constexpr size_t kMostShown = 60;
  const std::string shown =
      quote(text.substr(0, kMostShown)) + (text.size() > kMostShown ? "..." : "");
  if (dtype == DType::kBool) return shown + " is not a BOOL: true, false, 1 or 0";
  if (fault == Parsed::kMalformed) return shown + " is not a number";
  return fault == Parsed::kFraction
             ? fmt::format("{} has a fraction, but {} is asked for", shown, to_string(dtype))
             : fmt::format("{} is out of range for {}", shown, to_string(dtype));
}

}  // namespace sluice
