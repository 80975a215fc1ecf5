// The unit that variables and messages are made of.
#pragma once

#include <cstdint>
#include <utility>

#include "sluice/detail/object.h"

namespace sluice::runtime {

// Which member is in use is known statically. A word that holds an object owns a reference to it,
// or is null.
union Word {
  int64_t integer;
  double real;
  detail::Object* object;
  const void* pointer;
};

// A word of a frame that is to be passed on, and how.
struct Field {
  enum class Mode : uint8_t { kPlain, kShare, kMove };

  uint32_t slot;
  Mode mode;
};

inline Word take(Word* frame, Field field) {
  const Word word = frame[field.slot];
  if (field.mode == Field::Mode::kMove) {
    frame[field.slot].object = nullptr;
  } else if (field.mode == Field::Mode::kShare && word.object != nullptr) {
    word.object->retain();
  }
  return word;
}

inline void drop(Word& word) {
  if (word.object != nullptr) std::exchange(word.object, nullptr)->release();
}

}  // namespace sluice::runtime
