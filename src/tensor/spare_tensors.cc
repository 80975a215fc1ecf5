#include "tensor/spare_tensors.h"

namespace sluice {

using detail::TensorBody;

SpareTensors::~SpareTensors() {
  for (Stack& stack : stacks_) {
    while (stack.top != nullptr) {
      std::exchange(stack.top, static_cast<TensorBody*>(stack.top->data))->release();
    }
  }
}

TensorBody* SpareTensors::make_new(DType dtype, const Shape& shape, BufferPool* pool) {
  return static_cast<TensorBody*>(TensorBody::make(dtype, shape, pool).leak());
}

}  // namespace sluice
