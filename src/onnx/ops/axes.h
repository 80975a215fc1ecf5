// For ops whose axes are an input, and so may be known only at run time.
#pragma once

#include "onnx/tensor_terms.h"

namespace sluice::onnx {

// The axes as a non-negative INT64 vector. An axis that is out of range for `rank` fails the run.
inline Term axis_vector(Writer& writer, const Terms& axes, int64_t rank) {
  return gather(positions(writer, rank), writer.vector_of(axes, DType::kInt64));
}

// A vector with a number for each axis: `fallback`, except at `axes`, which get their `values`.
inline Term spread_over_axes(const Term& fallback, const Terms& axes, const Terms& values) {
  Writer& writer = fallback.writer();
  return call("scatter_slices", {fallback, writer.vector_of(axes, DType::kInt64),
                                 writer.vector_of(values, fallback.dtype())});
}

// The axes that are not in `axes`, in order.
inline Term other_axes(Writer& writer, const Terms& axes, int64_t rank) {
  const Term is_other =
      spread_over_axes(fill(writer.constant(int64_t{1}), {rank}), axes, Terms(axes.size(), 0));
  return reshape(call("non_zero", {is_other}), {rank - std::ssize(axes)});
}

// Removes the axes, whose sizes in x must be 1.
inline Term without_axes(const Term& x, const Terms& axes) {
  if (const std::optional<Integers> known = known_integers(axes)) return squeeze(x, *known);
  return reshape(x, scalars(gather(call("shape", {x}), other_axes(x.writer(), axes, x.rank()))));
}

}  // namespace sluice::onnx
