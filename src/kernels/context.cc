#include "kernels/context.h"

#include <algorithm>

#include "base/text.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

// A kernel that repeats a long string could use up all memory before it ends and is counted. So the
// result is charged in advance, using the mean length of the strings that the kernel may repeat.
int64_t expected_text_bytes(std::span<const Value> args, int64_t count) {
  double bytes = 0;
  double strings = 0;
  for (const Value& arg : args) {
    if (!arg.has_value()) continue;
    for (const Value& item : arg.kind() == Type::Kind::kList ? arg.items() : std::span(&arg, 1)) {
      if (item.kind() != Type::Kind::kTensor) break;
      const Tensor& tensor = item.tensor();
      if (tensor.dtype() != DType::kString || tensor.count() > count) continue;
      bytes += static_cast<double>(text_bytes(tensor));
      strings += static_cast<double>(tensor.count());
    }
  }
  return static_cast<int64_t>(
      std::min(bytes / std::max(strings, 1.0) * static_cast<double>(count), 1e18));
}

inline Tensor pooled_result(KernelHost& host, std::span<const Value> args, DType dtype,
                            const Shape& shape) {
  SpareTensors* spares = is_plain(dtype) ? host.spares() : nullptr;
  const size_t bytes = checked_bytes(dtype, shape);
  Tensor tensor = spares == nullptr ? uninitialized(dtype, shape, host.pool())
                                    : Access::tensor(Ref<detail::TensorBody>::adopt(spares->make(
                                          dtype, shape, shape.count(), bytes, host.pool())));
  if (dtype == DType::kString) charge_text(tensor, expected_text_bytes(args, tensor.count()));
  host.charge(Access::body(tensor).count);
  return tensor;
}

}  // namespace

int64_t KernelContext::integer(int arg) const {
  const Tensor& tensor = this->arg(arg);
  const detail::TensorBody& body = Access::body(tensor);
  if (body.dtype == DType::kInt64 && body.count == 1) return *elements<int64_t>(tensor);
  return visit_if<is_integer>(tensor.dtype(),
                              [&]<class T>() -> int64_t { return tensor.item<T>(); });
}

double KernelContext::real(int arg) const {
  const Tensor& tensor = this->arg(arg);
  return visit_if<is_number>(tensor.dtype(),
                             [&]<class T>() { return static_cast<double>(tensor.item<T>()); });
}

const std::string& KernelContext::text(int arg) const {
  const std::span<const std::string> texts = this->arg(arg).values<std::string>();
  if (texts.size() != 1) fail("argument {} has {}, not one", arg, counted(texts.size(), "string"));
  return texts[0];
}

Tensor KernelContext::take_writable(int arg) {
  if (is_exclusive(this->arg(arg))) return take(arg).tensor();
  // The copy comes first, so that running out of memory leaves the argument in its place.
  Tensor tensor = this->arg(arg);
  host_.cannot_reuse(tensor);
  unshare(tensor, host_.pool());
  take(arg);
  return tensor;
}

Tensor KernelContext::allocate(DType dtype, const Shape& shape) {
  return pooled_result(host_, args_, dtype, shape);
}

uint64_t KernelContext::seed() const { return host_.seed(); }
bool KernelContext::stopping() const { return host_.stopping(); }

Tensor detail::KernelFrame::reuse_or_allocate(DType dtype, const Shape& shape) {
  const Tensor* shared = nullptr;
  for (const Value& value : args_) {
    if (value.kind() != Type::Kind::kTensor || !value.has_value()) continue;
    const Tensor& tensor = value.tensor();
    const detail::TensorBody& body = Access::body(tensor);
    if (body.dtype != dtype || body.shape != shape) continue;
    if (body.exclusive()) return tensor;
    if (shared == nullptr || body.shared_by_send) shared = &tensor;
  }
  if (shared != nullptr) host_.cannot_reuse(*shared);
  return pooled_result(host_, args_, dtype, shape);
}

Object& detail::KernelFrame::live_resource(int arg) const {
  const Value& value = argument(arg);
  if (!value.has_value()) {
    fail("the resource holds nothing: it came from a closed channel or a kernel that failed");
  }
  return *Access::object(value);
}

void detail::KernelFrame::refuse_index(int index, size_t count, const char* noun) {
  fail("it asks for {} {}, but the call has {}", noun, index, counted(count, noun));
}

}  // namespace sluice
