#include "tensor/body.h"

#include <algorithm>
#include <memory>

#include "base/limits.h"
#include "base/text.h"
#include "tensor/dtype.h"

namespace sluice {

using detail::TensorBody;

namespace {

// Small buffers come and go so often that workers would contend for the lock and counters of a
// shared pool, so each thread has a pool of its own for them. A buffer goes back to the pool that
// it came from, whichever thread drops it.
BufferPool* pool_for(size_t bytes, BufferPool* shared) {
  constexpr size_t kMostOwn = size_t{16} << 10;
  struct OwnPool {
    ~OwnPool() { pool->close(); }
    Ref<BufferPool> pool = Ref<BufferPool>::make();
  };
  if (shared == nullptr || bytes > kMostOwn) return shared;
  thread_local const OwnPool kOwn;
  return kOwn.pool.get();
}

}  // namespace

Ref<TensorBody> TensorBody::make(DType dtype, const Shape& shape, BufferPool* pool) {
  const size_t bytes = checked_bytes(dtype, shape);
  const bool is_inline = bytes <= kMostInline;
  void* memory = operator new(sizeof(TensorBody) +
                              (is_inline ? size_class_of(bytes) * kInlineStep : 0));
  auto body = Ref<TensorBody>::adopt(::new (memory) TensorBody(dtype, shape, 0));
  body->charge.set(sizeof(TensorBody) + bytes);
  if (is_inline) {
    body->data = body->inline_elements();
    // Under a memory limit the body is not made reusable, since a spare tensor would stay charged.
    if (is_plain(dtype) && MemoryBudget::current() == nullptr)
      body->size_class = size_class_of(bytes);
  } else {
    pool = pool_for(bytes, pool);
    const BufferPool::Buffer buffer = BufferPool::take(pool, bytes);
    body->data = buffer.data;
    body->classes_up = buffer.classes_up;
    body->storage = Storage::kBuffer;
    if (pool != nullptr) body->owner = Ref<Object>::share(pool);
  }
  body->count = shape.count();
  if (dtype == DType::kString) {
    std::uninitialized_default_construct_n(static_cast<std::string*>(body->data), body->count);
  }
  return body;
}

Ref<TensorBody> TensorBody::over(DType dtype, const Shape& shape, void* data, Storage storage,
                                 Ref<Object> owner) {
  const int64_t count = shape.count();
  auto body = Ref<TensorBody>::adopt(new TensorBody(dtype, shape, count));
  body->storage = storage;
  body->data = data;
  body->owner = std::move(owner);
  return body;
}

// NOLINTNEXTLINE(bugprone-exception-escape): element_bytes() took this dtype once already.
TensorBody::~TensorBody() {
  if (dtype == DType::kString && storage != Storage::kView) {
    std::destroy_n(static_cast<std::string*>(data), count);
  }
  if (storage == Storage::kBuffer) {
    BufferPool::give_back(static_cast<BufferPool*>(owner.get()), {data, classes_up},
                          count * element_bytes(dtype));
  }
}

size_t checked_bytes(DType dtype, const Shape& shape) {
  // An empty tensor's other sizes count too, so that no product of some of them can overflow.
  auto bytes = static_cast<int64_t>(element_bytes(dtype));
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative size", to_string(shape));
    empty |= size == 0;
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) ||
        bytes > limits::kTensorBytes) {
      fail("a tensor of {} is larger than the limit of {} GiB", to_string(Type(dtype, shape)),
           limits::kTensorBytes >> 30);
    }
  }
  return empty ? 0 : bytes;
}

Tensor uninitialized(DType dtype, const Shape& shape, BufferPool* pool) {
  return Access::tensor(TensorBody::make(dtype, shape, pool));
}

Tensor view(Tensor tensor, const Shape& shape, int64_t first) {
  TensorBody& body = Access::body(tensor);
  checked_bytes(body.dtype, shape);
  const int64_t count = shape.count();
  if (first < 0 || first > body.count - count) {
    fail("{} from element {} does not fit in {}", to_string(shape), first, to_string(body.shape));
  }
  if (count == body.count && body.unique()) {
    body.shape = shape;
    return tensor;
  }
  // A view of a view refers to the owner, so chains never grow.
  auto owner = body.storage == TensorBody::Storage::kView ? body.owner : Ref<Object>::share(&body);
  void* data = static_cast<std::byte*>(body.data) + first * element_bytes(body.dtype);
  auto part =
      TensorBody::over(body.dtype, shape, data, TensorBody::Storage::kView, std::move(owner));
  part->charge.set(sizeof(TensorBody));
  return Access::tensor(std::move(part));
}

void unshare(Tensor& tensor, BufferPool* pool) {
  if (is_exclusive(tensor)) return;
  Tensor copy = uninitialized(tensor.dtype(), tensor.shape(), pool);
  if (tensor.dtype() == DType::kString) charge_text(copy, text_bytes(tensor));
  visit_any(tensor.dtype(), [&]<class T>() {
    std::copy_n(elements<T>(tensor), tensor.count(), writable_elements<T>(copy));
  });
  tensor = std::move(copy);
}

size_t byte_count(const Tensor& tensor) { return tensor.count() * element_bytes(tensor.dtype()); }

int64_t text_bytes(const Tensor& strings) {
  // A short string is stored inline. A longer one costs its length, plus about kShort bytes of
  // allocator overhead.
  constexpr int64_t kShort = 15;
  int64_t bytes = 0;
  for (const std::string& text : strings.values<std::string>()) {
    if (std::ssize(text) > kShort) bytes += std::ssize(text) + kShort;
  }
  return bytes;
}

void charge_text(const Tensor& strings, int64_t bytes) {
  if (bytes > limits::kTensorBytes) {
    fail("the strings of a tensor are larger than the limit of {}",
         byte_size(limits::kTensorBytes));
  }
  TensorBody& body = Access::body(strings);
  if (body.storage == TensorBody::Storage::kView) return;
  body.charge.set(static_cast<int64_t>(sizeof(TensorBody) + byte_count(strings)) + bytes);
}

std::vector<Value>& writable_items(Value& list, size_t more) {
  const std::span<const Value> items = list.items();
  if (!Access::object(list)->unique()) list = Value::list({items.begin(), items.end()});
  auto& body = *static_cast<detail::ListBody*>(Access::object(list));
  if (const size_t held = body.items.size(); held + more > body.items.capacity()) {
    const size_t room = std::max(held + more, 2 * held);
    body.charge_for(held + room);  // The old and new buffers briefly coexist.
    body.items.reserve(room);
    body.charge_for(room);
  }
  return body.items;
}

}  // namespace sluice
