// Resizing along one axis, and its transpose.
#pragma once

#include "kernels/context.h"

namespace sluice {

// What each element along the resized axis is made from.
struct AxisTaps {
  int64_t source_size;
  Tensor sources;  // INT64 indices.
  // FLOAT64 interpolation weights of the element after each source. If absent, sources are copied.
  Tensor shares;
};

// Neither tensor is empty. Whatever is mixed or summed is FLOAT32 or FLOAT64.
Tensor resample(KernelContext& context, const Tensor& x, int axis, const AxisTaps& taps);
// The transpose of resample(): adds each gradient element to its sources, by their weights.
Tensor resample_back(KernelContext& context, const Tensor& grad, int axis, const AxisTaps& taps);

}  // namespace sluice
