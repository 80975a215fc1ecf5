// Values as people and programs write them.
#pragma once

#include <string>
#include <string_view>

#include "sluice/type.h"

namespace sluice {

enum class Parsed { kOk, kMalformed, kOutOfRange, kFraction };

// For any element type but strings. Takes a plus or a typographic minus sign, "12.0" and "1e3" as
// integers, "nan" and "inf" as floats, and "true" and "false" as 1 and 0. Floats round to nearest.
template <class T>
Parsed parse_value(std::string_view text, T& value);

// As `"1.5" has a fraction, but INT64 is asked for`.
std::string explain(Parsed fault, std::string_view text, DType dtype);

}  // namespace sluice
