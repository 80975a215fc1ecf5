// The part of slot_value.h that a kernel call needs inline.
#pragma once

#include "compiler/slot_value.h"
#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice {

// Clearing a new Shape takes as long as allocating the scalar.
inline constexpr Shape kScalarShape;

// Writes the number or BOOL that a word holds into an exclusive scalar of that dtype.
[[gnu::always_inline]] inline void store_word(Word word, DType dtype, Tensor& scalar) {
  visit_if<is_plain>(dtype, [&]<class T>() {
    if constexpr (FloatElement<T>) {
      *writable_elements<T>(scalar) = static_cast<T>(word.real);
    } else {
      *writable_elements<T>(scalar) = static_cast<T>(word.integer);
    }
  });
}

// The word for a scalar that is no STRING.
[[gnu::always_inline]] inline Word load_word(const Tensor& scalar) {
  return visit_if<is_plain>(Access::body(scalar).dtype, [&]<class T>() -> Word {
    if constexpr (FloatElement<T>) {
      return {.real = *elements<T>(scalar)};
    } else {
      return {.integer = *elements<T>(scalar)};
    }
  });
}

}  // namespace sluice
