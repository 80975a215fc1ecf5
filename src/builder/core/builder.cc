// The Builder's construction, and its params, results and values.

#include "sluice/builder.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "builder/core/draft.h"
#include "kernels/user/body.h"
#include "program/literal.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// Params and results belong to the block, whichever of its bodies declares them.
building::Variable* make_port_variable(Draft& draft, const Type& type, std::string_view name) {
  building::Body* root = &draft.body();
  while (root->parent != nullptr) root = root->parent;
  building::Variable* variable = draft.make_variable_in(*root, type, std::string(name));
  variable->named = true;
  return variable;
}

Type natural_type(Draft& draft, const Operand& operand) {
  if (!operand.is_number()) return draft.use(operand.var(), operand.origin())->type;
  if (std::holds_alternative<bool>(operand.number())) return DType::kBool;
  return std::holds_alternative<int64_t>(operand.number()) ? DType::kInt64 : DType::kFloat32;
}

// What starts empty, and what a list holds, is expected to change size.
Type type_for_state(const Type& initial, bool all_open = false) {
  if (initial.kind() == Type::Kind::kList) {
    return Type::list(type_for_state(initial.elements()[0], true));
  }
  if (!initial.is_tensor()) return initial;
  Shape shape;
  for (const int64_t size : initial.shape()) shape.push_back(all_open || size == 0 ? -1 : size);
  return {initial.dtype(), shape};
}

}  // namespace

Builder::Builder() : draft_(std::make_shared<Draft>(*this, Registry::builtin())) {}

Builder::Builder(const Kernels& kernels)
    : draft_(std::make_shared<Draft>(*this, KernelsBody::registry_of(kernels))) {}

Builder::~Builder() { draft_->detach(); }

Program Builder::build(Origin origin) const {
  const building::Body& body = draft_->body();
  if (body.parent != nullptr || body.block->name != "main") {
    draft_->refuse(origin, "build() cannot be called inside a body");
  }
  Program program = lower_draft(*draft_);
  program.check();
  return program;
}

Var Builder::param(std::string_view name, const Type& type, Origin origin) {
  draft_->check_name(name, origin);
  building::Block& block = *draft_->body().block;
  if (block.param_places.contains(std::string(name))) {
    draft_->refuse(origin, fmt::format("there is a param {} already", quote(name)));
  }
  draft_->place(origin);
  building::Variable* variable = make_port_variable(*draft_, type, name);
  variable->declared = true;
  block.add_param(std::string(name), draft_->path.initial_value(variable));
  return draft_->wrap(variable);
}

Var Builder::param(std::string_view name, const Constant& initial, Origin origin) {
  const Tensor& tensor = initial.tensor;
  if (!tensor.has_value()) draft_->refuse(origin, "the tensor holds no value");
  return param(name, {tensor.dtype(), tensor.shape()}, tensor, origin);
}

Var Builder::param(std::string_view name, const Type& type, const Tensor& initial, Origin origin) {
  if (!initial.has_value()) draft_->refuse(origin, "the tensor holds no value");
  Tensor converted;
  try {
    if (!compatible(type, {type.dtype(), initial.shape()})) {
      sluice::fail("its shape is {}", to_string(initial.shape()));
    }
    converted = convert_exactly(initial, type.dtype());
  } catch (const Error& error) {
    draft_->refuse(origin, fmt::format("the default of {} must be {}, but {}", quote(name),
                                       to_string(type), error.what()));
  }
  Var var = param(name, type, origin);
  draft_->body().block->params.back().initial = std::move(converted);
  return var;
}

void Builder::result(std::string_view name, const Operand& value) {
  const Origin origin = value.origin();
  draft_->check_name(name, origin);
  if (draft_->body().frame()->role != Draft::Role::kBlock) {
    draft_->refuse(origin, "a go body has no results; send the value out over a channel");
  }
  building::Block& block = *draft_->body().block;
  const Type type = natural_type(*draft_, value);
  const std::string key(name);
  if (!block.result_places.contains(key)) {
    block.add_result(key, draft_->path.new_value(make_port_variable(*draft_, type, name)));
  }
  ir::Port& port = block.results[block.result_places.at(key)];
  building::Variable* variable = building::variable_of(port.value);
  if (same_but_for_sizes(port.type, type)) variable->type = port.type = widen(port.type, type);
  draft_->store(variable, value, origin);
}

void Builder::results(std::string_view group, const NamedVars& values, Origin origin) {
  for (const auto& [name, value] : values) {
    result(group.empty() ? name : fmt::format("{}.{}", group, name), {value, origin});
  }
}

void Builder::results(std::string_view group, const std::vector<Var>& values, Origin origin) {
  for (size_t i = 0; i < values.size(); ++i) {
    result(fmt::format("{}.{}", group, i), {values[i], origin});
  }
}

Var Builder::constant(const Constant& value, Origin origin) {
  return draft_->wrap(draft_->emit_constant(value.tensor, origin));
}

Var Builder::var(const Operand& initial) {
  return var(initial, type_for_state(natural_type(*draft_, initial)));
}

Var Builder::var(const Operand& initial, const Type& type) {
  const Origin origin = initial.origin();
  if (initial.is_number() && type.is_tensor() && !type.is_scalar()) {
    std::vector<Operand> args{var(initial, type.dtype())};
    for (const int64_t size : type.shape()) args.emplace_back(std::max<int64_t>(size, 0));
    return var({apply("fill", args, {}, origin), origin}, type);
  }
  building::Variable* variable = draft_->make_variable(type, "var");
  variable->declared = true;
  draft_->store(variable, initial, origin);
  return draft_->wrap(variable);
}

Var Builder::apply(std::string_view kernel, const std::vector<Operand>& args,
                   const Attributes& attributes, Origin origin) {
  return draft_->apply_one(kernel, args, attributes, origin);
}

std::vector<Var> Builder::apply_all(std::string_view kernel, const std::vector<Operand>& args,
                                    const Attributes& attributes, const std::vector<Type>& results,
                                    Origin origin) {
  if (results.empty()) return draft_->apply(kernel, args, attributes, origin);
  // A variable's type comes from its first assignment, and a closed channel yields any type.
  const Var types = channel(results, 0, origin);
  close(types, origin);
  std::vector<Var> out = try_recv(types, origin).values;
  for (const Var& var : out) {
    building::Variable* variable = draft_->use(var, origin);
    variable->hint = kernel;
    variable->declared = true;
  }
  draft_->apply_to(out, kernel, args, attributes, origin);
  return out;
}

Attempt Builder::try_apply(std::string_view kernel, const std::vector<Operand>& args,
                           const Attributes& attributes, Origin origin) {
  ir::Op tried = draft_->kernel_op(kernel, args, attributes, {}, origin);
  tried.ok = draft_->new_result(DType::kBool, "ok");
  const ir::Op& op = draft_->emit(std::move(tried));
  return {draft_->wrap(op.ok), draft_->wrap(op.out)};
}

int64_t Builder::unique_key() { return draft_->next_key++; }

OriginScope::OriginScope(Builder& builder, Origin caller, Origin here) : builder_(builder) {
  Draft::of(builder).push_origin(caller, here);
}

OriginScope::~OriginScope() { Draft::of(builder_).pop_origin(); }

}  // namespace sluice
