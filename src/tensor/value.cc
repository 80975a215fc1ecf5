#include "sluice/value.h"

#include "base/fail.h"
#include "tensor/body.h"

namespace sluice {

Value Value::list(std::vector<Value> items) {
  return Access::adopt(Type::Kind::kList, new detail::ListBody(std::move(items)));
}

void Value::refuse_as_tensor() { fail("the value is not a tensor"); }

Tensor Value::tensor() && {
  std::as_const(*this).tensor();
  return std::move(tensor_);
}

std::span<const Value> Value::items() const {
  if (kind_ != Type::Kind::kList || !object_) fail("the value is not a list");
  return static_cast<const detail::ListBody&>(*object_).items;
}

}  // namespace sluice
