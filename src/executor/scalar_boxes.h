#pragma once

#include <array>

#include "compiler/scalar_word.h"
#include "tensor/body.h"

namespace sluice {

// Slots hold numbers as words, but kernels take tensors. One worker keeps here the scalar tensors
// that kernels have finished with, so that passing a number costs no allocation and no atomic
// write.
class alignas(64) ScalarBoxes {
 public:
  // For any dtype but STRING.
  Tensor box(Word word, DType dtype) {
    Spares& spares = spares_of(dtype);
    Tensor scalar = spares.count > 0 ? std::move(spares.boxes[--spares.count])
                                     : uninitialized(dtype, kScalarShape);
    store_word(word, dtype, scalar);
    return scalar;
  }

  // Takes back what box() gave, unless the kernel has moved it out or kept a reference.
  void recycle(Value& value, DType dtype) {
    const Object* object = Access::object(value);
    Spares& spares = spares_of(dtype);
    if (object == nullptr || !object->unique() || spares.count == kMostSpares) return;
    spares.boxes[spares.count++] =
        Access::tensor(Ref<detail::TensorBody>::adopt(Access::leak(std::move(value))));
  }

 private:
  static constexpr int kMostSpares = 15;

  struct Spares {
    int count = 0;
    std::array<Tensor, kMostSpares> boxes;
  };

  Spares& spares_of(DType dtype) { return spares_[index_of(dtype)]; }

  std::array<Spares, kDTypes.size()> spares_;
};

}  // namespace sluice
