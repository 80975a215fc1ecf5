// The format's arithmetic on one element, shared by tensor kernels and scalar instructions.
#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>

#include "base/fail.h"
#include "tensor/dtype.h"

namespace sluice::arithmetic {

// Integers wrap, which C++ promises only of unsigned ones.
template <class T>
constexpr auto wrapping(T value) {
  if constexpr (std::integral<T>) {
    return static_cast<std::make_unsigned_t<T>>(value);
  } else {
    return value;
  }
}

template <class T>
constexpr T add(T a, T b) {
  return static_cast<T>(wrapping(a) + wrapping(b));
}
template <class T>
constexpr T sub(T a, T b) {
  return static_cast<T>(wrapping(a) - wrapping(b));
}
template <class T>
constexpr T mul(T a, T b) {
  return static_cast<T>(wrapping(a) * wrapping(b));
}
template <class T>
constexpr T neg(T a) {
  return static_cast<T>(-wrapping(a));
}

template <class T>
T div(T a, T b) {
  if constexpr (std::integral<T>) {
    if (b == 0) fail("integer division by zero");
    // Dividing the minimum integer by -1 would trap.
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return neg(a);
  }
  return static_cast<T>(a / b);
}

// Has the sign of the dividend.
template <class T>
T mod(T a, T b) {
  if constexpr (std::integral<T>) {
    if (b == 0) fail("integer division by zero");
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return 0;
    return static_cast<T>(a % b);
  } else {
    return std::fmod(a, b);
  }
}

// Integers wrap; a float truncates and saturates, and NaN gives 0. As a bool, anything but 0 is
// true, even NaN.
template <class To, class From>
constexpr To cast(From value) {
  if constexpr (NarrowFloat<From>) {
    return cast<To>(static_cast<float>(value));
  } else if constexpr (std::floating_point<From> && std::same_as<To, bool>) {
    return value != 0;
  } else if constexpr (std::floating_point<From> && std::integral<To>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(value) ? To{0} : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace sluice::arithmetic
