// Kernels that compute their first result part by part, so that elementwise work can follow on each
// part while it is in the cache.
#pragma once

#include <span>

#include "kernels/context.h"
#include "kernels/shape/walk.h"

namespace sluice::dense {

// Called once for each part that is complete, on the thread that computed it.
using Finish = FunctionRef<void(const Stretches&)>;

// As a Kernel's `compute`, it lets the passes give the kernel an epilogue: see fused.h.
struct Tiled {
  static constexpr int kMostArguments = 5;

  void operator()(KernelContext& context) const;

  // Of the first result, whose dtype is the first argument's. Throws Error unless the shapes fit.
  Shape (*shape)(std::span<const Shape> args, const Attrs& attrs);
  // It sets any further results itself, and neither takes nor writes an argument.
  void (*compute)(KernelContext& context, Tensor& result, Finish finish);
};

}  // namespace sluice::dense
