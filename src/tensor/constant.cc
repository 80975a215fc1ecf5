#include "tensor/constant.h"

#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <string>

#include "base/limits.h"
#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

struct ConstantOwner final : detail::Object {
  explicit ConstantOwner(Tensor elements) : elements(std::move(elements)) {}

  const Tensor elements;
  std::mutex mutex;
  std::map<std::string, Tensor, std::less<>> forms;
};

ConstantOwner* constant_owner(const Tensor& tensor) {
  return dynamic_cast<ConstantOwner*>(Access::body(tensor).owner.get());
}

const MappedStorage* mapped_storage(const Tensor& tensor) {
  for (const detail::Object* owner = &Access::body(tensor); owner != nullptr;) {
    if (const auto* constant = dynamic_cast<const ConstantOwner*>(owner)) {
      owner = &Access::body(constant->elements);
    } else if (const auto* body = dynamic_cast<const detail::TensorBody*>(owner)) {
      owner = body->owner.get();
    } else {
      return dynamic_cast<const MappedStorage*>(owner);
    }
  }
  return nullptr;
}

}  // namespace

// Borrowed storage is never exclusive, so no kernel overwrites it and a cached form cannot go
// stale, even after the plan is gone.
Tensor as_constant(Tensor tensor) {
  const bool is_quantized = is_integer(tensor.dtype()) && element_bytes(tensor.dtype()) == 1;
  if (!is_float(tensor.dtype()) && !(is_quantized && tensor.shape().rank() == 2)) return tensor;
  const detail::TensorBody& body = Access::body(tensor);
  auto owner = detail::Ref<detail::Object>::adopt(new ConstantOwner(std::move(tensor)));
  return Access::tensor(detail::TensorBody::over(
      body.dtype, body.shape, body.data, detail::TensorBody::Storage::kBorrowed, std::move(owner)));
}

bool is_constant(const Tensor& tensor) { return constant_owner(tensor) != nullptr; }

bool stays_in_file(const Tensor& tensor) {
  const MappedStorage* storage = mapped_storage(tensor);
  return storage != nullptr && storage->file_bytes > limits::kPackedWeightsBytes;
}

void release_pages(const Tensor& tensor) {
  if (mapped_storage(tensor) == nullptr) return;
  const size_t within_page = reinterpret_cast<uintptr_t>(elements(tensor)) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(elements(tensor)) - within_page, within_page + byte_count(tensor),
          MADV_DONTNEED);
}

Tensor prepared(const Tensor& tensor, std::string_view form, FunctionRef<Tensor()> make) {
  ConstantOwner* owner = constant_owner(tensor);
  if (owner == nullptr) return make();
  {
    const std::lock_guard lock(owner->mutex);
    if (const auto found = owner->forms.find(form); found != owner->forms.end()) {
      return found->second;
    }
  }
  // make() runs without the lock, since a kernel that parallelizes its work may resume on another
  // thread.
  Tensor made = make();
  release_pages(tensor);
  const std::lock_guard lock(owner->mutex);
  return owner->forms.emplace(form, std::move(made)).first->second;
}

}  // namespace sluice
