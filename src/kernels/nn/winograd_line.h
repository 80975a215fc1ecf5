// The arithmetic of Winograd's method for one row or column of a tile.
#pragma once

#include <numbers>

#include "kernels/nn/lanes.h"
#include "kernels/nn/winograd_tiles.h"

namespace sluice::dense::winograd {

// The polynomials are evaluated at 0, ±kNear, ±kFar and infinity. These lose fewer digits than the
// usual ±1 and ±2, and since their product is 1 they take no more operations.
inline constexpr float kFar = std::numbers::sqrt2_v<float>, kNear = kFar / 2;
// Lagrange's divisors for the two pairs.
inline constexpr float kNearShare = -2.0F / 3, kFarShare = 1.0F / 6;

// The transforms along one axis.
template <int kLanes>
struct Line {
  using Vector = typename Floats<kLanes>::Vector;

  [[gnu::always_inline]] static void input(const Vector* d, Vector* to) {
    const Vector near_even = d[4] - 2 * d[2], near_odd = d[3] - 2 * d[1];
    const Vector far_even = d[4] - 0.5F * d[2], far_odd = d[3] - 0.5F * d[1];
    to[0] = d[0] + d[4] - 2.5F * d[2];
    to[1] = near_even + kNear * near_odd;
    to[2] = near_even - kNear * near_odd;
    to[3] = far_even + kFar * far_odd;
    to[4] = far_even - kFar * far_odd;
    to[5] = d[1] + d[5] - 2.5F * d[3];
  }

  [[gnu::always_inline]] static void output(const Vector* m, Vector* to) {
    const Vector near_even = m[1] + m[2], near_odd = m[1] - m[2];
    const Vector far_even = m[3] + m[4], far_odd = m[3] - m[4];
    to[0] = m[0] + near_even + far_even;
    to[1] = kNear * near_odd + kFar * far_odd;
    to[2] = 0.5F * near_even + 2 * far_even;
    to[3] = m[5] + kNear / 2 * near_odd + kFar * 2 * far_odd;
  }

  [[gnu::always_inline]] static void gradient(const Vector* g, Vector* to) {
    const Vector near_even = g[0] + 0.5F * g[2], near_odd = g[1] + 0.5F * g[3];
    const Vector far_even = g[0] + 2 * g[2], far_odd = g[1] + 2 * g[3];
    to[0] = g[0];
    to[1] = near_even + kNear * near_odd;
    to[2] = near_even - kNear * near_odd;
    to[3] = far_even + kFar * far_odd;
    to[4] = far_even - kFar * far_odd;
    to[5] = g[3];
  }

  [[gnu::always_inline]] static void filter(const Vector* w, Vector* to) {
    const Vector near_even = kNearShare * w[0] + kNearShare / 2 * w[2];
    const Vector far_even = kFarShare * w[0] + kFarShare * 2 * w[2];
    to[0] = w[0];
    to[1] = near_even + kNearShare * kNear * w[1];
    to[2] = near_even - kNearShare * kNear * w[1];
    to[3] = far_even + kFarShare * kFar * w[1];
    to[4] = far_even - kFarShare * kFar * w[1];
    to[5] = w[2];
  }

  [[gnu::always_inline]] static void sums(const Vector* m, Vector* to) {
    const Vector near_even = m[1] + m[2], far_even = m[3] + m[4];
    to[0] = m[0] + kNearShare * near_even + kFarShare * far_even;
    to[1] = kNearShare * kNear * (m[1] - m[2]) + kFarShare * kFar * (m[3] - m[4]);
    to[2] = m[5] + kNearShare / 2 * near_even + kFarShare * 2 * far_even;
  }
};

// Line::filter as a matrix.
inline constexpr float kFilterRows[kSpan][3] = {{1, 0, 0},
                                                {kNearShare, kNearShare* kNear, kNearShare / 2},
                                                {kNearShare, -kNearShare* kNear, kNearShare / 2},
                                                {kFarShare, kFarShare* kFar, kFarShare * 2},
                                                {kFarShare, -kFarShare* kFar, kFarShare * 2},
                                                {0, 0, 1}};

}  // namespace sluice::dense::winograd
