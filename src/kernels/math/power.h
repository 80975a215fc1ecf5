// Raises a row of floats to one exponent without std::pow, which takes ten times as long.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernels/math/elementwise.h"

namespace sluice {

// x to the power kHalves / 2, with std::pow's results for zeros, infinities and NaN.
template <int kHalves, class T>
T power_of_halves(T x) {
  if constexpr (kHalves < 0) {
    return 1 / power_of_halves<-kHalves>(x);
  } else if constexpr (kHalves == 0) {
    return 1;
  } else if constexpr (kHalves == 1) {
    // Unlike sqrt, pow takes -0 and -infinity as positive.
    return std::sqrt(x == 0 || x == -std::numeric_limits<T>::infinity() ? std::abs(x) : x);
  } else {
    return power_of_halves<kHalves - 2>(x) * (kHalves % 2 == 0 ? x : std::abs(x));
  }
}

template <int kHalves, class T>
void raise_row(const ElementRow& row) {
  // Computing in FLOAT64 rounds a FLOAT32 result only once, and avoids intermediate overflow.
  constexpr bool kRoundsOnce = kHalves == -2 || kHalves == 1 || kHalves == 2 || kHalves == 4;
  using Step = std::conditional_t<kRoundsOnce, T, double>;
  elementwise::run([](T x) noexcept { return static_cast<T>(power_of_halves<kHalves, Step>(x)); },
                   static_cast<T*>(row.out), row.count, elementwise::Source<T, false>(row.in[0]));
}

// Does nothing, and returns false, unless the whole row has one small exponent.
template <class T>
bool raise_to_small_power(const ElementRow& row) {
  constexpr unsigned kOnlyExponent = 0b10;
  if (row.repeated != kOnlyExponent) return false;
  const T halves = 2 * *static_cast<const T*>(row.in[1]);
  return [&]<int... kHalves>(std::integer_sequence<int, kHalves...>) {
    return ((halves == kHalves && (raise_row<kHalves, T>(row), true)) || ...);
  }(std::integer_sequence<int, 4, 2, 6, 8, 0, 1, 3, -1, -2, -3, -4, -6>());
}

}  // namespace sluice
