#include "ir/ir.h"

#include <algorithm>

#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice::ir {

Tensor StoredTensor::whole() const {
  if (!fills) return values;
  Tensor tensor = uninitialized(values.dtype(), *fills);
  if (values.dtype() == DType::kString) charge_text(tensor, tensor.count() * text_bytes(values));
  visit_any(values.dtype(), [&]<class T>() {
    std::fill_n(writable_elements<T>(tensor), tensor.count(), *elements<T>(values));
  });
  return tensor;
}

Variable* Block::add_variable(std::string variable_name) {
  const auto number = static_cast<uint32_t>(variables.size());
  return &variables.emplace_back(Variable{std::move(variable_name), number});
}

Value* Block::add_value(Variable* variable, const Type& type) {
  return &values.emplace_back(Value{.variable = variable, .type = type});
}

Value* Block::add_literal(std::string text) {
  return &values.emplace_back(Value{.literal = std::move(text)});
}

Value* Block::add_constant(Tensor tensor) {
  Value* value = add_value(nullptr, {tensor.dtype(), tensor.shape()});
  value->constant = std::move(tensor);
  return value;
}

void walk(Ops& ops, FunctionRef<void(Op&)> visit) {
  for (Op& op : ops) {
    visit(op);
    for (Region& region : op.regions) walk(region.ops, visit);
  }
}

void walk(const Ops& ops, FunctionRef<void(const Op&)> visit) {
  for (const Op& op : ops) {
    visit(op);
    for (const Region& region : op.regions) walk(region.ops, visit);
  }
}

void for_each_list(Ops& ops, FunctionRef<void(Ops&)> visit) {
  if (ops.empty()) return;
  visit(ops);
  for (Op& op : ops) {
    for (Region& region : op.regions) for_each_list(region.ops, visit);
  }
}

}  // namespace sluice::ir
