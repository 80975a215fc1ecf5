// The inside of a Tensor, for the layers that make tensors or treat their elements as bytes.
#pragma once

#include <cstddef>
#include <vector>

#include "base/memory.h"
#include "sluice/tensor.h"
#include "sluice/value.h"
#include "tensor/buffer_pool.h"

namespace sluice {
namespace detail {

// A small tensor's elements follow the body in the same allocation. Otherwise they lie in the
// body's own buffer, in another body's buffer (a view), or in the user's memory.
class TensorBody final : public Object {
 public:
  // With kInline, kBuffer and kAdopted, this body alone owns the elements.
  enum class Storage : uint8_t { kInline, kBuffer, kAdopted, kView, kBorrowed };

  // With the body, this is still a size that malloc serves from its per-thread cache.
  static constexpr size_t kMostInline = 832;
  // Inline storage grows in steps of malloc's own granularity.
  static constexpr size_t kInlineStep = 16;
  static constexpr size_t size_class_of(size_t bytes) {
    return bytes == 0 ? 1 : (bytes + kInlineStep - 1) / kInlineStep;
  }

  static Ref<TensorBody> make(DType dtype, const Shape& shape, BufferPool* pool);
  static Ref<TensorBody> over(DType dtype, const Shape& shape, void* data, Storage storage,
                              Ref<Object> owner);
  ~TensorBody() override;
  // Unsized, since the allocation may be larger than the class.
  static void* operator new(size_t bytes) { return ::operator new(bytes); }
  static void operator delete(void* memory) { ::operator delete(memory); }

  void* inline_elements() { return reinterpret_cast<std::byte*>(this) + sizeof(TensorBody); }

  // Whether a write through the caller's reference is invisible to everyone else.
  bool exclusive() const {
    if (!unique()) return false;
    if (storage == Storage::kView) return static_cast<TensorBody*>(owner.get())->exclusive();
    return storage != Storage::kBorrowed;
  }

  Storage storage = Storage::kInline;
  uint8_t classes_up = 0;                   // BufferPool::Buffer::classes_up, for a pooled buffer.
  std::atomic<bool> shared_by_send{false};  // Set only in a run that collects statistics.
  DType dtype;
  int64_t count;
  void* data = nullptr;
  Ref<Object> owner;  // The pool of a buffer, the body under a view, or the user's release hook.
  MemoryCharge charge;
  Shape shape;

 private:
  TensorBody(DType dtype, const Shape& shape, int64_t count)
      : dtype(dtype), count(count), shape(shape) {}
};

struct ListBody final : Object {
  explicit ListBody(std::vector<Value> items) : items(std::move(items)) {
    charge_for(this->items.capacity());
  }
  void charge_for(size_t room) { charge.set(sizeof(ListBody) + room * sizeof(Value)); }

  std::vector<Value> items;
  MemoryCharge charge;
};

// Converts between the public handles and the objects behind them.
struct Access {
  static TensorBody& body(const Tensor& tensor) { return *tensor.body_; }
  static Tensor tensor(Ref<TensorBody> body) {
    Tensor tensor;
    tensor.body_ = std::move(body);
    return tensor;
  }

  static const void* reference_count(const Object& object) { return &object.references_; }

  static Object* object(const Value& value) {
    return value.kind_ == Type::Kind::kTensor ? value.tensor_.body_.get() : value.object_.get();
  }
  // Takes over the caller's reference.
  static Value adopt(Type::Kind kind, Object* object) {
    Value value;
    value.kind_ = kind;
    if (kind == Type::Kind::kTensor) {
      value.tensor_.body_ = Ref<TensorBody>::adopt(object);
    } else {
      value.object_ = Ref<Object>::adopt(object);
    }
    return value;
  }
  // Hands the reference to the caller.
  static Object* leak(Value value) {
    return value.kind_ == Type::Kind::kTensor ? value.tensor_.body_.leak() : value.object_.leak();
  }
};

}  // namespace detail

using detail::Access;

// The bytes that such a tensor needs. Throws Error for a negative size, or past the limit.
size_t checked_bytes(DType dtype, const Shape& shape);

// A tensor whose numbers are indeterminate and whose strings are empty.
Tensor uninitialized(DType dtype, const Shape& shape, BufferPool* pool = nullptr);

// Shares the elements from `first` on, as many as `shape` holds, under that shape.
Tensor view(Tensor tensor, const Shape& shape, int64_t first = 0);

// Gives the tensor a buffer of its own, unless it has one already.
void unshare(Tensor& tensor, BufferPool* pool = nullptr);

inline bool is_exclusive(const Tensor& tensor) { return Access::body(tensor).exclusive(); }

// The elements, unchecked. Write only to a tensor that is fresh or exclusive.
template <class T = std::byte>
const T* elements(const Tensor& tensor) {
  return static_cast<const T*>(Access::body(tensor).data);
}
template <class T = std::byte>
T* writable_elements(Tensor& tensor) {
  return static_cast<T*>(Access::body(tensor).data);
}
size_t byte_count(const Tensor& tensor);

// The heap bytes of a STRING tensor's elements, which byte_count() does not include.
int64_t text_bytes(const Tensor& strings);
// Charges `bytes` of string data to the memory limit, replacing any earlier charge. The caller must
// hold the only reference.
void charge_text(const Tensor& strings, int64_t bytes);

// The items of a list, first copied if the list is shared, with room for `more`.
std::vector<Value>& writable_items(Value& list, size_t more = 0);

}  // namespace sluice
