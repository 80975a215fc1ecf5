// Combines a tensor's elements along some of its axes.
#pragma once

#include "kernels/shape/axes.h"
#include "kernels/shortcut.h"
#include "tensor/dtype.h"

namespace sluice {

enum class Fold { kSum, kProduct, kMax, kMin };

// The result has the dtype of `x`, which is not STRING, and a size of 1 on each of `axes`. Floats
// are combined pairwise, in an order that the shape alone decides. kMax and kMin propagate NaN.
Tensor fold(KernelContext& context, Fold how, Tensor x, AxisSet axes);

// For a use that folds all of a tensor into a scalar. With `averages`, the sum becomes a mean.
Shortcut fold_shortcut(const ShortcutUse& use, Fold how, bool averages);

// The greater and the lesser of two numbers, or NaN if either is.
template <class T>
T max_or_nan(T a, T b) {
  if constexpr (FloatElement<T>) return a > b || __builtin_isnan(+a) ? a : b;
  return a > b ? a : b;
}
template <class T>
T min_or_nan(T a, T b) {
  if constexpr (FloatElement<T>) return a < b || __builtin_isnan(+a) ? a : b;
  return a < b ? a : b;
}

}  // namespace sluice
