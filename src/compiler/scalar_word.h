// The part of slot_value.h that a kernel call needs inline.
#pragma once

#include "compiler/slot_value.h"
#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice {

// Clearing a new Shape takes as long as allocating the scalar.
inline constexpr Shape kScalarShape;

// Writes the number or BOOL that a word holds into an exclusive scalar of that dtype.
inline void store_word(Word word, DType dtype, Tensor& scalar) {
  visit_if<is_plain>(dtype, [&]<class T>() {
    if constexpr (FloatElement<T>) {
      *writable_elements<T>(scalar) = static_cast<T>(word.real);
    } else {
      *writable_elements<T>(scalar) = static_cast<T>(word.integer);
    }
  });
}

}  // namespace sluice
