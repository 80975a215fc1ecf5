// Expressions whose values are written out. What is malformed throws Mistake.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "language/syntax.h"

namespace sluice::language {

bool is_number(const Expression& expression);
std::optional<int64_t> integer_of(const Expression& expression);

// The literal for arithmetic on two numbers, so that it too takes the dtype that its place asks
// for. Nothing if they are not numbers, or if the result would be none.
std::optional<std::string> folded(const Expression& left, std::string_view symbol,
                                  const Expression& right);

// A literal, a string, a tensor, an array of such, or one of those given a dtype.
bool is_constant(const Expression& expression);
// `dtype` is for one that does not say its own.
proto::TensorDesc constant_of(const Expression& expression, const Tokens& tokens,
                              proto::DType dtype = proto::DTYPE_UNSPECIFIED);

proto::Attribute attribute_of(const Expression& expression, const Tokens& tokens);

}  // namespace sluice::language
