// Interpolation between a tensor's elements.
#pragma once

#include "onnx/tensor_terms.h"

namespace sluice::onnx {

// The weights of elements at these distances.
inline Term linear_filter(const Term& distance) { return greatest(1 - call("abs", {distance}), 0); }

// Keys's cubic kernel, whose slope at a distance of 1 is `a`.
inline Term cubic_filter(const Term& distance, double a) {
  const Term d = call("abs", {distance});
  const Term near = (d * (a + 2) - (a + 3)) * d * d + 1, far = (((d - 5) * d + 8) * d - 4) * a;
  return where(d <= 1, near, where(d < 2, far, 0));
}

// Makes each element along the axis a weighted sum. `places` and `weights` are [elements, taps],
// and places beyond an edge are clamped to it.
inline Term mixed_along(const Term& x, int axis, const Term& places, const Term& weights) {
  const Term taps =
      gather(x, call("clip", {cast(places, DType::kInt64), 0, size(x, axis) - 1}), axis);
  return reduce("reduce_sum", taps * along(cast(weights, x.dtype()), axis, taps.rank()), {axis + 1},
                false);
}

}  // namespace sluice::onnx
