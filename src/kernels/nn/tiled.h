// Kernels that compute their first result part by part, so that elementwise work can follow on each
// part while it is in the cache.
#pragma once

#include <span>

#include "kernels/context.h"
#include "kernels/shape/walk.h"

namespace sluice::dense {

// Called once for each part that is complete, on the thread that computed it.
using Finish = FunctionRef<void(const Stretches&)>;

// A Kernel whose `compute` is a Tiled can be given an epilogue by the passes: see fused.h.
struct Tiled {
  static constexpr int kMostArguments = 5;

  void operator()(KernelContext& context) const;

  // The shape of the first result, whose dtype is the first argument's. Throws Error unless the
  // shapes fit.
  Shape (*shape)(std::span<const Shape> args, const CheckedAttributes& attrs);
  // Sets any further results itself. It must not take or overwrite an argument.
  void (*compute)(KernelContext& context, Tensor& result, Finish finish);
};

}  // namespace sluice::dense
