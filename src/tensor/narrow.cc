#include "tensor/narrow.h"

#include <algorithm>

#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

template <class To, class From>
Tensor with_elements_as(const Tensor& tensor) {
  Tensor result = uninitialized(kDTypeOf<To>, tensor.shape());
  std::ranges::transform(tensor.values<From>(), writable_elements<To>(result),
                         [](From value) { return static_cast<To>(value); });
  return result;
}

}  // namespace

Tensor widened(Tensor tensor) {
  if (!is_narrow(tensor.dtype())) return tensor;
  return visit_if<is_narrow>(tensor.dtype(), [&]<class T>() {
    return with_elements_as<ElementOf<computed_as(kDTypeOf<T>)>, T>(tensor);
  });
}

Tensor narrowed(const Tensor& wide, DType narrow) {
  return visit_if<is_narrow>(narrow, [&]<class T>() {
    return with_elements_as<T, ElementOf<computed_as(kDTypeOf<T>)>>(wide);
  });
}

}  // namespace sluice
