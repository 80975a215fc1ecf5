// Softmax and its gradient on one row, for use under with_lanes().
#pragma once

#include <cmath>
#include <limits>

#include "kernels/nn/vector_math.h"

namespace sluice::dense {

// Subtracting the largest element keeps exp() from overflowing. `out` may be `x`.
template <class L, class T>
void softmax_row(const T* x, int64_t size, bool log, T* out) {
  using Vector = typename L::Vector;
  constexpr T kLeast = -std::numeric_limits<T>::infinity();
  Vector tops = Vector{} + kLeast, sums{}, v;
  for_vectors<L>(size, [&](int64_t i, int64_t count) {
    L::load(v, x + i, count);
    L::fill_rest(v, count, kLeast);
    tops = v > tops ? v : tops;
  });
  const T top = L::largest(tops);
  for_vectors<L>(size, [&](int64_t i, int64_t count) {
    L::load(v, x + i, count);
    v -= top;
    if (log) L::store(out + i, v, count);
    L::exp_of_negative(v);
    L::fill_rest(v, count, 0);
    if (!log) L::store(out + i, v, count);
    sums += v;
  });
  const T sum = L::sum(sums), scale = log ? 1 : 1 / sum, shift = log ? std::log(sum) : 0;
  for_vectors<L>(size, [&](int64_t i, int64_t count) {
    L::load(v, out + i, count);
    v = v * scale - shift;
    L::store(out + i, v, count);
  });
}

// Given `grad`, the gradient of the softmax y, writes the gradient of its argument times `scale`.
// `out` may be `grad` or `y`.
template <class L, class T>
void softmax_gradient_row(const T* grad, const T* y, int64_t size, T scale, T* out) {
  typename L::Vector sums{}, g, p;
  for_vectors<L>(size, [&](int64_t i, int64_t count) {
    L::load(g, grad + i, count);
    L::load(p, y + i, count);
    sums += g * p;
  });
  const T sum = L::sum(sums);
  for_vectors<L>(size, [&](int64_t i, int64_t count) {
    L::load(g, grad + i, count);
    L::load(p, y + i, count);
    g = p * (g - sum) * scale;
    L::store(out + i, g, count);
  });
}

}  // namespace sluice::dense
