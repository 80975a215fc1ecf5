// Converts between a Value and the word that holds it in a slot.
#pragma once

#include "runtime/word.h"
#include "sluice/value.h"

namespace sluice {

using runtime::Field;
using runtime::Word;

// The part of a type that decides how a slot holds it.
struct SlotType {
  SlotType(const Type& type)
      : kind(type.kind()),
        dtype(type.dtype()),
        is_object(!type.is_scalar() || type.dtype() == DType::kString) {}

  Type::Kind kind;
  DType dtype;
  bool is_object;
};

// Each takes over the reference that its argument holds.
Word to_word(Value value, SlotType type);
Value to_value(Word word, SlotType type);

}  // namespace sluice
