#include "compiler/slot_value.h"

#include "compiler/scalar_word.h"
#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice {

Word to_word(Value value, SlotType type) {
  if (type.is_object) return {.object = Access::leak(std::move(value))};
  return visit_plain(type.dtype, [&]<class T>() -> Word {
    if constexpr (FloatElement<T>) {
      return {.real = value.item<T>()};
    } else {
      return {.integer = value.item<T>()};
    }
  });
}

Value to_value(Word word, SlotType type) {
  if (type.is_object) return Access::adopt(type.kind, word.object);
  Tensor scalar = uninitialized(type.dtype, kScalarShape);
  store_word(word, type.dtype, scalar);
  return scalar;
}

}  // namespace sluice
