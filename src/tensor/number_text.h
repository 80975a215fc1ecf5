#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "tensor/dtype.h"

namespace sluice {

// The number with the fewest digits that rounds to `value`. A whole number keeps all of its digits.
template <NarrowFloat T>
float with_fewest_digits(T value) {
  const float exact = value;
  if (!std::isfinite(exact) || (exact == std::trunc(exact) && std::abs(exact) < 1e7F)) return exact;
  for (int decimals = 0;; ++decimals) {
    std::array<char, 32> text{};
    const char* end = std::to_chars(text.data(), text.data() + text.size(), exact,
                                    std::chars_format::scientific, decimals)
                          .ptr;
    double shorter = 0;
    std::from_chars(text.data(), end, shorter);
    if (T(shorter) == exact) return static_cast<float>(shorter);
  }
}

// Appends the shortest text that reads back as the same number of type T.
template <class T>
void append_number(std::string& out, T value) {
  if constexpr (NarrowFloat<T>) {
    append_number(out, with_fewest_digits(value));
  } else {
    std::array<char, 32> text{};
    out.append(text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr);
  }
}

}  // namespace sluice
