#include "compiler/slot_value.h"

#include "tensor/body.h"
#include "tensor/word_elements.h"

namespace sluice {

Word to_word(Value value, SlotType type) {
  if (type.is_object) return {.object = Access::leak(std::move(value))};
  return load_word(type.dtype, elements(value.tensor()));
}

Value to_value(Word word, SlotType type) {
  if (type.is_object) return Access::adopt(type.kind, word.object);
  Tensor scalar = uninitialized(type.dtype, kScalarShape);
  store_word(word, type.dtype, writable_elements(scalar));
  return scalar;
}

}  // namespace sluice
