#include "io/number.h"

#include <fmt/core.h>

#include "base/text.h"
#include "io/utf8.h"

namespace sluice {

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
