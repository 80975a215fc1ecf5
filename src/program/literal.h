// Operands that are literals: "true", "false", or a number.
#pragma once

#include <string_view>

#include "sluice/tensor.h"

namespace sluice {

// Whether the operand is meant as a literal, well-formed or not, rather than as a name.
bool is_literal(std::string_view operand);

// The dtype that a literal has when its place asks for none: BOOL, INT64 or FLOAT32.
DType natural_dtype(std::string_view literal);

// A scalar. Floats round to nearest. Throws Error if the literal is malformed, overflows, has a
// fraction where an integer is asked for, or is a number where BOOL is asked for or the reverse.
Tensor parse_literal(std::string_view literal, DType dtype);

}  // namespace sluice
