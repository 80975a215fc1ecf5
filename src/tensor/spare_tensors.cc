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

TensorBody* SpareTensors::make_new(DType dtype, const Shape& shape, int64_t count,
                                   BufferPool* pool) {
  auto* body = static_cast<TensorBody*>(TensorBody::make(dtype, {count}, pool).leak());
  body->shape = shape;
  return body;
}

}  // namespace sluice
