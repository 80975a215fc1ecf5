#pragma once

#include <array>

#include "tensor/body.h"
#include "tensor/word_elements.h"

namespace sluice {

// A free list of the small tensors that one worker has finished with. New tensors reuse them, so a
// steady loop needs no allocation and no atomic write for them. Not thread-safe.
class alignas(64) SpareTensors {
 public:
  SpareTensors() = default;
  SpareTensors(const SpareTensors&) = delete;
  SpareTensors& operator=(const SpareTensors&) = delete;
  ~SpareTensors();

  // Returns a body with indeterminate elements and one reference, the caller's. `bytes` is the size
  // of `count` elements. The dtype must not be STRING. The caller sets any size that `shape` leaves
  // unknown.
  detail::TensorBody* make(DType dtype, const Shape& shape, int64_t count, size_t bytes,
                           BufferPool* pool) {
    if (bytes > detail::TensorBody::kMostInline) return make_new(dtype, shape, count, pool);
    Stack& stack = stacks_[detail::TensorBody::size_class_of(bytes)];
    if (stack.top == nullptr) return make_new(dtype, shape, count, pool);
    detail::TensorBody* body = stack.top;
    stack.top = static_cast<detail::TensorBody*>(body->data);
    --stack.count;
    body->data = body->inline_elements();
    body->shared_by_send.store(false, std::memory_order_relaxed);
    body->dtype = dtype;
    body->count = count;
    body->shape = shape;
    return body;
  }

  // A scalar with the number that the word holds.
  detail::TensorBody* box(Word word, DType dtype) {
    detail::TensorBody* body = make(dtype, kScalarShape, 1, sizeof(Word), nullptr);
    store_word(word, dtype, body->data);
    return body;
  }

  // Gives up the caller's reference to an object of any kind.
  void release(detail::Object* object) {
    Stack& stack = stacks_[object->size_class];
    if (object->size_class == 0 || stack.count == kMostOfAClass || !object->unique()) {
      return object->release();
    }
    auto* body = static_cast<detail::TensorBody*>(object);
    body->data = std::exchange(stack.top, body);
    ++stack.count;
  }

  void drop(Word& word) {
    if (word.object != nullptr) release(std::exchange(word.object, nullptr));
  }

 private:
  // Enough for the messages in a pipeline's buffers. All classes together then hold under 4 MiB.
  static constexpr int kMostOfAClass = 128;

  // Linked through `data`.
  struct Stack {
    detail::TensorBody* top = nullptr;
    int count = 0;
  };

  static detail::TensorBody* make_new(DType dtype, const Shape& shape, int64_t count,
                                      BufferPool* pool);

  std::array<Stack, detail::TensorBody::size_class_of(detail::TensorBody::kMostInline) + 1> stacks_;
};

}  // namespace sluice
