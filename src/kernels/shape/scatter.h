#pragma once

#include <algorithm>

#include "kernels/choice.h"
#include "kernels/math/fold.h"
#include "kernels/math/vectorize.h"
#include "tensor/arithmetic.h"

namespace sluice {

// How a scatter combines an update with what is there.
enum class Scatter { kNone, kAdd, kMul, kMax, kMin };

inline Scatter scatter_reduction(const CheckedAttributes& attrs) {
  return static_cast<Scatter>(chosen(attrs, "reduction", {"none", "add", "mul", "max", "min"}));
}

template <class T>
void add_stretch(const T* in, int64_t count, T* out) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = arithmetic::add(out[i], in[i]);
}

template <class T>
void scatter_stretch(Scatter how, const T* in, int64_t count, T* out) {
  if (how == Scatter::kNone) {
    std::copy_n(in, count, out);
  } else if constexpr (is_number(kDTypeOf<T>)) {
    constexpr int64_t kLong = 64;  // From this length on, dispatching to wide vectors pays.
    if (how == Scatter::kAdd) {
      if (count < kLong) return add_stretch(in, count, out);
      return vectorized_if<std::same_as<T, float>, &add_stretch<T>>()(in, count, out);
    }
    for (int64_t i = 0; i < count; ++i) {
      out[i] = how == Scatter::kMul   ? arithmetic::mul(out[i], in[i])
               : how == Scatter::kMax ? max_or_nan(out[i], in[i])
                                      : min_or_nan(out[i], in[i]);
    }
  }
}

}  // namespace sluice
