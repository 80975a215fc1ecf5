#pragma once

#include <cmath>

namespace sluice {

inline double error_function(double x) { return std::erf(x); }

// The relative error is within 4e-7. It is a ratio of polynomials, fitted up to where erf rounds to
// 1. Vectorized, it is three times as fast as glibc's, which looks up a table.
inline float error_function(float x) {
  const float s = x * x;
  const float high = (2.05008605e-06F * s + 0.000284883555F) * s + 0.00376564295F;
  const float above = ((high * s + 0.0527488041F) * s + 0.190407039F) * s + 1.12837915F;
  const float low = (3.80917457e-05F * s + 0.00116254227F) * s + 0.0149692684F;
  const float below = ((low * s + 0.114109353F) * s + 0.502076586F) * s + 1;
  const float magnitude = std::abs(x), ratio = magnitude * above / below;
  const float capped = ratio > 1 ? 1 : ratio;
  return std::copysign(magnitude > 3.92F ? 1 : capped, x);
}

}  // namespace sluice
