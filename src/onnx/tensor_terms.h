// The calls that most rules are made of. A size is an INT64 scalar.
#pragma once

#include <string>

#include "onnx/term.h"

namespace sluice::onnx {

// Returns the axis counted from 0. Throws Error unless x has that axis.
int axis_in(const Term& x, int64_t axis);
// From `first` up to `end`.
Integers axes_between(int64_t first, int64_t end);

Term size(const Term& x, int64_t axis);
Terms sizes(const Term& x, int first = 0, std::optional<int> end = {});
Term product(Writer& writer, const Terms& factors);
Terms joined(Terms first, const Terms& second);

// The only element of x.
Term scalar(const Term& x);
// The elements of a short vector, or of a scalar. Its length must be known, or else be `expected`.
Terms scalars(const Term& vector, std::optional<int64_t> expected = {});
// Absent unless all are known.
std::optional<Integers> known_integers(const Terms& scalars);
// A scalar with the dtype of x: `value`, or the nearest number that the dtype can hold.
Term number_like(const Term& x, double value);

Term cast(const Term& x, DType dtype);
// FLOAT16 and BFLOAT16 as FLOAT32, for a result that takes several steps and is rounded once.
Term widened(const Term& x);
Term where(const Term& condition, const Term& if_true, const Term& if_false);
Term least(const Term& a, const Term& b);
Term greatest(const Term& a, const Term& b);
Term reduce(std::string_view kernel, const Term& x, const Integers& axes, bool keeps = true);

// A size of 0 means 0; unlike in ONNX, it does not copy a size of x.
Term reshape(const Term& x, const Terms& sizes);
Term transpose(const Term& x, const Integers& order);
Term move_axis(const Term& x, int from, int to);
Term squeeze(const Term& x, const Integers& axes);
Term unsqueeze(const Term& x, const Integers& axes);
// Appends axes of size 1 to x, so that its first axis broadcasts against `axis` of a tensor of this
// rank.
Term along(const Term& x, int axis, int rank);
Term concat(const Terms& parts, int64_t axis);
Term slice(const Term& x, int64_t axis, const Term& start, const Term& end);
Term gather(const Term& x, const Term& indices, int64_t axis = 0);
// Adds to both ends of one axis; a negative number removes.
Term pad(const Term& x, int64_t axis, const Term& before, const Term& after, const Term& value);
Term zero_like(const Term& x);
Term fill(const Term& value, const Terms& sizes);
// From 0 up to `count`.
Term positions(Writer& writer, const Term& count, DType dtype = DType::kInt64);

}  // namespace sluice::onnx
