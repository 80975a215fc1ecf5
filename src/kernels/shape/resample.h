// Resizing along one axis, and its transpose.
#pragma once

#include "kernels/context.h"

namespace sluice {

// What each element along the resized axis is made from.
struct AxisTaps {
  int64_t source_size;
  Tensor sources;  // INT64 indices.
  // FLOAT64: how much of the element after the source is mixed in. Without it, sources are copied.
  Tensor shares;
};

// Neither tensor is empty. Whatever is mixed or summed is FLOAT32 or FLOAT64.
Tensor resample(KernelContext& context, const Tensor& x, int axis, const AxisTaps& taps);
// Gives each source its shares of the elements that were made from it.
Tensor resample_back(KernelContext& context, const Tensor& grad, int axis, const AxisTaps& taps);

}  // namespace sluice
