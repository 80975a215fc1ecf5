// Converts between a tensor's elements and words. A word holds every BOOL and integer as an int64,
// and every float as a double.
#pragma once

#include "runtime/word.h"
#include "tensor/arithmetic.h"
#include "tensor/dtype.h"

namespace sluice {

using runtime::Word;

// Shared, because zero-initializing a new Shape takes as long as allocating the scalar.
inline constexpr Shape kScalarShape;

template <class T>
Word word_of(T element) {
  if constexpr (FloatElement<T>) {
    return {.real = element};
  } else {
    return {.integer = element};
  }
}

template <class T>
T element_of(Word word) {
  if constexpr (FloatElement<T>) {
    return static_cast<T>(word.real);
  } else {
    return static_cast<T>(word.integer);
  }
}

// The functions below take any dtype but STRING.

[[gnu::always_inline]] inline Word load_word(DType dtype, const void* element) {
  return visit_plain(dtype, [&]<class T>() { return word_of(*static_cast<const T*>(element)); });
}

[[gnu::always_inline]] inline void store_word(Word word, DType dtype, void* element) {
  visit_plain(dtype, [&]<class T>() { *static_cast<T*>(element) = element_of<T>(word); });
}

inline Word cast_word(Word word, bool is_real, DType to) {
  return visit_plain(to, [&]<class To>() {
    return word_of(is_real ? arithmetic::cast<To>(word.real) : arithmetic::cast<To>(word.integer));
  });
}

}  // namespace sluice
