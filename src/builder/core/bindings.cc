// How C++ names follow the program's variables.
//
// A body runs once in C++ and any number of times in the program. Pointing a Var at another
// variable is therefore right only in the body where that Var was made; anywhere else, `=` has to
// write to the variable, and that is right only if no other Var can see the write.

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "builder/core/draft.h"
#include "tensor/type_rules.h"

namespace sluice {

building::Binding::Binding(std::shared_ptr<Emitter> draft, Variable* variable, Body* body)
    : body(body) {
  emitter = std::move(draft);
  point_to(variable);
}

building::Binding::~Binding() {
  static_cast<Draft&>(*emitter).released(*this);
  point_to(nullptr);
}

void building::Binding::point_to(Variable* other) {
  if (variable != nullptr) {
    std::vector<Binding*>& all = variable->bindings;
    (all[place] = all.back())->place = place;
    all.pop_back();
  }
  variable = other;
  if (variable == nullptr) return;
  place = variable->bindings.size();
  variable->bindings.push_back(this);
}

Var Draft::wrap(building::Variable* variable) {
  Var var;
  VarBody::bind(
      var, std::make_shared<building::Binding>(shared_from_this(), variable, body().unscoped()));
  return var;
}

std::vector<Var> Draft::wrap(std::span<ir::Value* const> values) {
  std::vector<Var> vars;
  vars.reserve(values.size());
  for (const ir::Value* value : values) vars.push_back(wrap(value));
  return vars;
}

building::Binding& Draft::binding_of(const Var& var, Origin origin) const {
  if (!var.has_value()) refuse(origin, kEmptyVar);
  if (VarBody::of(var)->emitter.get() != this) refuse(origin, "this Var is of another Builder");
  if (builder_ == nullptr) refuse(origin, "this Var has outlived its Builder");
  return static_cast<building::Binding&>(*VarBody::of(var));
}

Var Draft::alias(const Var& var) {
  return wrap(static_cast<building::Binding&>(*VarBody::of(var)).variable);
}

const Type& Draft::type_of(const Var& var) {
  building::Variable& variable = *static_cast<building::Binding&>(*VarBody::of(var)).variable;
  variable.used_at = path.tick();
  return variable.type;
}

void Draft::rename(const Var& var, std::string_view name) {
  check_name(name, last_origin_);
  building::Variable& variable = *binding_of(var, last_origin_).variable;
  variable.hint = name;
  variable.named = true;
}

building::Body* Draft::loop_using(const building::Variable& variable, int64_t since) const {
  for (building::Body* r = &body(); r != nullptr && r->opened_at > since; r = r->parent) {
    if (r->role == Role::kLoop && variable.used_at > r->opened_at) return r;
  }
  return nullptr;
}

// `states = step(states)` on a vector of Vars calls no operator of Var. It is detected here,
// because Vars from outside the loop are destroyed inside it.
void Draft::released(const building::Binding& binding) noexcept {
  if (binding.passive || !binding.body->open || !binding.variable->type.is_tensor()) return;
  if (!binding.body->contains(&body())) return;
  if (building::Body* loop = loop_using(*binding.variable, binding.body->opened_at)) {
    loop->replaced = binding.variable;
  }
}

void Draft::leave(building::Body& left) {
  for (const auto& [name, copy] : left.adopted) {
    const auto binding = name.lock();
    if (binding && !left.contains(binding->variable->body)) binding->point_to(copy);
  }
  left.adopted.clear();
  if (left.replaced != nullptr) {
    refuse_at(left.op().origin,
              "this loop destroys a Var from outside it, as by assigning a whole vector, so its "
              "next iteration would still see the old value; assign the elements one by one");
  }
}

void Draft::adopt(Var& target, const Operand& value) {
  VarBody::bind(target, VarBody::of(alias(value.var())));
  const auto binding = std::static_pointer_cast<building::Binding>(VarBody::of(target));
  building::Variable* variable = binding->variable;
  building::Body& here = *body().unscoped();
  if (builder_ == nullptr || here.role == Role::kBlock || !is_visible(*variable) ||
      here.contains(variable->body) || variable->type.kind() == Type::Kind::kResource) {
    return;
  }
  building::Variable* copy = make_variable(variable->type, variable->hint);
  emit_speculative_copy(copy, variable, value.origin());
  here.adopted.emplace_back(binding, copy);
}

void Draft::rebind(Var& target, const Operand& value) {
  const auto& own = static_cast<building::Binding&>(*VarBody::of(target));
  const Origin origin = value.origin();
  const bool is_local = body().unscoped()->contains(own.body);
  const bool is_gone =
      builder_ == nullptr || !own.variable->body->frame()->open || !own.body->frame()->open;
  if (!value.is_number() && (is_local || is_gone || !value.var().has_value())) {
    VarBody::bind(target, nullptr);
    target = value;
    return;
  }
  if (is_local) {
    const Type scalar(own.variable->type.dtype());
    ir::Value* in = input(value, scalar, "the value assigned", origin);
    target = wrap(in->is_literal() ? emit_constant(in->constant, origin) : in);
    return;
  }
  const bool relied_on = loop_using(*own.variable, own.variable->made_at) != nullptr;
  building::Variable* variable = use(target, origin);
  if (!value.is_number()) {
    const building::Variable* source = use(value.var(), origin);
    if (source == variable) return;
    if (!relied_on && !variable->declared && same_but_for_sizes(variable->type, source->type)) {
      variable->type = widen(variable->type, source->type);
    }
  }
  detach_copies(target, origin);
  store(variable, value, origin);
}

// Copies made in this body, which include the temporaries of `x = x + 1`, keep the old value.
void Draft::detach_copies(const Var& target, Origin origin) {
  const building::Binding& own = binding_of(target, origin);
  std::vector<building::Binding*> others = own.variable->bindings;
  std::erase_if(others,
                [&](const building::Binding* other) { return other == &own || other->passive; });
  const auto is_outside = [&](const building::Binding* other) {
    return !body().unscoped()->contains(other->body);
  };
  if (VarBody::of(target).use_count() > 1 || std::ranges::any_of(others, is_outside)) {
    refuse(origin, fmt::format("{} is named by another Var outside this body, which `=` would "
                               "change too; start from b.var(...) for a variable of its own, or "
                               "use assign() to change both",
                               describe(*own.variable)));
  }
  if (others.empty()) return;
  building::Variable* old = make_variable(own.variable->type, "old_" + own.variable->hint);
  emit_speculative_copy(old, own.variable, origin);
  for (building::Binding* other : others) other->point_to(old);
}

building::Variable* Draft::writable(const Var& var, Origin origin) {
  building::Variable* variable = use(var, origin);
  if (!variable->declared) {
    refuse(origin, fmt::format("{} is the result of an op; only a variable made by b.var(...) or "
                               "b.param(...) can be written to through all its Vars",
                               describe(*variable)));
  }
  return variable;
}

void Draft::store(building::Variable* target, const Operand& value, Origin origin,
                  bool stops_gradient) {
  note_write(*target, origin);
  if (!value.is_number()) {
    const Type& type = use(value.var(), origin)->type;
    if (same_but_for_sizes(type, target->type) && !compatible(type, target->type)) {
      refuse(origin, fmt::format("{} is {} and cannot become {}; for sizes that change, make it "
                                 "with b.var(initial, type), with -1 for them in the type",
                                 describe(*target), to_string(target->type), to_string(type)));
    }
  }
  ir::Value* in = input(value, target->type, "the value assigned", origin);
  ir::Value* out = path.new_value(target);
  if (in->is_literal()) {
    // Emit a constant, so that the dtype does not depend on an earlier assignment to the variable.
    emit(building::constant_op(out, in->constant, place(origin)));
    return;
  }
  // A target network follows another by copies or averages, and must not train it. A parameter
  // that is computed afresh, as in weight normalization, must train what it is computed from.
  const building::Variable& source = *building::variable_of(in);
  ir::Op op = building::copy_op(out, in, place(origin));
  op.stops_gradient = stops_gradient || (target->parameter &&
                                         (source.parameter || averages_parameters(*target, op.in)));
  if (widen(source.type, target->type) != target->type) op.kind = ir::Kind::kCheckSizes;
  emit(std::move(op));
}

void Draft::overwrite(const Var& target, const Operand& value) {
  store(writable(target, value.origin()), value, value.origin(), /*stops_gradient=*/true);
}

void Draft::assign(const Var& target, const Operand& value) {
  store(writable(target, value.origin()), value, value.origin());
}

void Draft::apply_to(const std::vector<Var>& out, std::string_view kernel,
                     const std::vector<Operand>& args, const Attributes& attributes,
                     Origin origin) {
  std::vector<building::Variable*> targets;
  std::vector<std::optional<Type>> assigned;
  for (const Var& var : out) {
    targets.push_back(writable(var, origin));
    note_write(*targets.back(), origin);
    assigned.emplace_back(targets.back()->type);
  }
  ir::Op op = kernel_op(kernel, args, attributes, assigned, origin);
  if (op.out.size() != out.size()) {
    refuse(origin, fmt::format("{} gives {}, not {}", quote(kernel),
                               counted(op.out.size(), "result"), out.size()));
  }
  const auto is_tensor = [](const building::Variable* variable) {
    return variable->type.is_tensor();
  };
  const auto is_averaged = [&](const building::Variable* v) {
    return averages_parameters(*v, op.in);
  };
  op.stops_gradient = kernels->kernel(kernel).gradient ? std::ranges::all_of(targets, is_averaged)
                                                       : std::ranges::all_of(targets, is_tensor);
  std::vector<std::pair<building::Variable*, ir::Value*>> indirect;
  for (size_t i = 0; i < targets.size(); ++i) {
    const Type& type = targets[i]->type;
    if (same_but_for_sizes(op.out[i]->type, type) && widen(op.out[i]->type, type) == type) {
      op.out[i] = path.new_value(targets[i]);
    } else {
      indirect.emplace_back(targets[i], op.out[i]);
    }
  }
  emit(std::move(op));
  for (const auto& [target, result] : indirect) store(target, wrap(result), origin);
}

}  // namespace sluice
