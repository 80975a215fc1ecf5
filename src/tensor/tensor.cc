#include "sluice/tensor.h"

#include <cstring>

#include "base/owner.h"
#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

using detail::TensorBody;

struct ReleaseHook final : Object {
  explicit ReleaseHook(std::function<void()> hook) : hook(std::move(hook)) {}
  ~ReleaseHook() override {
    const Lending lending;  // The hook may wait for a thread that is using a channel.
    if (hook) hook();
  }
  std::function<void()> hook;
};

Tensor over_user_buffer(DType dtype, const Shape& shape, void* data, TensorBody::Storage storage,
                        std::function<void()> release) {
  if (dtype == DType::kString) fail<InvalidInput>("a STRING tensor cannot use a given buffer");
  if (checked_bytes(dtype, shape) > 0 && data == nullptr) {
    fail<InvalidInput>("the buffer for a tensor of shape {} is null", to_string(shape));
  }
  if (reinterpret_cast<uintptr_t>(data) % element_bytes(dtype) != 0) {
    fail<InvalidInput>("the buffer is not aligned for {}", to_string(dtype));
  }
  auto hook = Ref<Object>::adopt(new ReleaseHook(std::move(release)));
  return Access::tensor(TensorBody::over(dtype, shape, data, storage, std::move(hook)));
}

const TensorBody& present(const Ref<TensorBody>& body) {
  if (!body) fail("the tensor holds no value");
  return *body;
}

}  // namespace

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  Tensor tensor = uninitialized(dtype, shape);
  if (dtype != DType::kString) std::memset(writable_elements(tensor), 0, byte_count(tensor));
  return tensor;
}

Tensor Tensor::borrow(DType dtype, const Shape& shape, const void* data,
                      std::function<void()> release) {
  return over_user_buffer(dtype, shape, const_cast<void*>(data), TensorBody::Storage::kBorrowed,
                          std::move(release));
}

Tensor Tensor::adopt(DType dtype, const Shape& shape, void* data, std::function<void()> release) {
  return over_user_buffer(dtype, shape, data, TensorBody::Storage::kAdopted, std::move(release));
}

Tensor Tensor::for_values(DType dtype, const Shape& shape, size_t count) {
  if (shape.count() != static_cast<int64_t>(count)) {
    fail("{} values do not fill the shape {}", count, to_string(shape));
  }
  return uninitialized(dtype, shape);
}

DType Tensor::dtype() const { return present(body_).dtype; }
const Shape& Tensor::shape() const { return present(body_).shape; }
int64_t Tensor::count() const { return present(body_).count; }

const void* Tensor::data(DType expected) const {
  if (dtype() != expected) {
    fail("the tensor holds {}, not {}", to_string(dtype()), to_string(expected));
  }
  return body_->data;
}

void* Tensor::mutable_data(DType expected) {
  data(expected);
  unshare(*this);
  return body_->data;
}

const void* Tensor::only_item(DType expected) const {
  if (count() != 1) fail("a tensor of shape {} is not a single value", to_string(shape()));
  return data(expected);
}

Tensor Tensor::reshaped(const Shape& shape) const {
  if (shape.count() != count()) {
    fail("cannot reshape {} to {}", to_string(this->shape()), to_string(shape));
  }
  return view(*this, shape);
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (!a.has_value() || !b.has_value()) return a.has_value() == b.has_value();
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  return visit_any(a.dtype(), [&]<class T>() {
    return std::equal(elements<T>(a), elements<T>(a) + a.count(), elements<T>(b));
  });
}

}  // namespace sluice
