// Expressions whose values are written out. What is malformed throws Mistake.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "language/syntax.h"

namespace sluice::language {

bool is_number(const Expression& expression);
std::optional<int64_t> integer_of(const Expression& expression);

// Folds arithmetic on two numbers into a literal, so that the result also takes its dtype from its
// context. Returns nullopt if the operands or the result are not numbers.
std::optional<std::string> folded(const Expression& left, std::string_view symbol,
                                  const Expression& right);

// A literal, a string, a tensor, an array of such, or one of those given a dtype.
bool is_constant(const Expression& expression);
// `dtype` applies if the expression does not state its own.
proto::TensorDesc constant_of(const Expression& expression, const Tokens& tokens,
                              proto::DType dtype = proto::DTYPE_UNSPECIFIED);

proto::Attribute attribute_of(const Expression& expression, const Tokens& tokens);

}  // namespace sluice::language
