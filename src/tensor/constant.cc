#include "tensor/constant.h"

#include <map>
#include <mutex>
#include <string>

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

}  // namespace

// Borrowed storage is never exclusive, so a form cannot go stale even after the plan is gone.
Tensor as_constant(Tensor tensor) {
  if (!is_float(tensor.dtype())) return tensor;
  const detail::TensorBody& body = Access::body(tensor);
  auto owner = detail::Ref<detail::Object>::adopt(new ConstantOwner(std::move(tensor)));
  return Access::tensor(detail::TensorBody::over(
      body.dtype, body.shape, body.data, detail::TensorBody::Storage::kBorrowed, std::move(owner)));
}

bool is_constant(const Tensor& tensor) { return constant_owner(tensor) != nullptr; }

Tensor prepared(const Tensor& tensor, std::string_view form, FunctionRef<Tensor()> make) {
  ConstantOwner* owner = constant_owner(tensor);
  if (owner == nullptr) return make();
  {
    const std::lock_guard lock(owner->mutex);
    if (const auto found = owner->forms.find(form); found != owner->forms.end()) {
      return found->second;
    }
  }
  // Without the lock, since a kernel that shares out its work may go on in another thread.
  Tensor made = make();
  const std::lock_guard lock(owner->mutex);
  return owner->forms.emplace(form, std::move(made)).first->second;
}

}  // namespace sluice
