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

building::Binding::Binding(std::shared_ptr<Emitter> draft, Variable* variable, Region* region)
    : variable(variable), region(region) {
  emitter = std::move(draft);
  variable->bindings.push_back(this);
}

building::Binding::~Binding() {
  std::erase(variable->bindings, this);
  static_cast<Draft&>(*emitter).released(*this);
}

void building::Binding::point_to(Variable* other) {
  std::erase(variable->bindings, this);
  variable = other;
  variable->bindings.push_back(this);
}

Var Draft::wrap(building::Variable* variable) {
  Var var;
  VarBody::bind(
      var, std::make_shared<building::Binding>(shared_from_this(), variable, current_->unscoped()));
  return var;
}

std::vector<Var> Draft::wrap(std::span<building::Variable* const> variables) {
  std::vector<Var> vars;
  vars.reserve(variables.size());
  for (building::Variable* variable : variables) vars.push_back(wrap(variable));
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
  variable.used_at = ++clock_;
  return variable.type;
}

void Draft::rename(const Var& var, std::string_view name) {
  check_name(name, last_origin_);
  building::Variable& variable = *binding_of(var, last_origin_).variable;
  variable.hint = name;
  variable.named = true;
}

building::Region* Draft::loop_using(const building::Variable& variable, int64_t since) const {
  for (building::Region* r = current_; r != nullptr && r->opened_at > since; r = r->parent) {
    if (r->role == Role::kLoop && variable.used_at > r->opened_at) return r;
  }
  return nullptr;
}

// `states = step(states)` on a vector of Vars calls no operator of Var. What gives it away is that
// Vars from outside the loop end inside it.
void Draft::released(const building::Binding& binding) noexcept {
  if (binding.passive || !binding.region->open || !binding.variable->type.is_tensor()) return;
  if (!binding.region->contains(current_)) return;
  if (building::Region* loop = loop_using(*binding.variable, binding.region->opened_at)) {
    loop->replaced = binding.variable;
  }
}

void Draft::leave(building::Region& region) {
  for (const auto& [name, copy] : region.adopted) {
    const auto binding = name.lock();
    if (binding && !region.contains(binding->variable->region)) binding->point_to(copy);
  }
  region.adopted.clear();
  if (region.replaced != nullptr) {
    refuse_at(region.op->origin,
              "this loop destroys a Var from outside it, as by assigning a whole vector, so its "
              "next turn would still see the old value; assign the elements one by one");
  }
}

void Draft::adopt(Var& target, const Operand& value) {
  VarBody::bind(target, VarBody::of(alias(value.var())));
  const auto binding = std::static_pointer_cast<building::Binding>(VarBody::of(target));
  building::Variable* variable = binding->variable;
  building::Region& body = *current_->unscoped();
  if (builder_ == nullptr || body.role == Role::kBlock || !is_visible(*variable) ||
      body.contains(variable->region) || variable->type.kind() == Type::Kind::kResource) {
    return;
  }
  building::Variable* copy = make_variable(variable->type, variable->hint);
  emit(copy_op(copy, {.variable = variable}, place(value.origin()))).speculative = true;
  body.adopted.emplace_back(binding, copy);
}

void Draft::rebind(Var& target, const Operand& value) {
  const auto& own = static_cast<building::Binding&>(*VarBody::of(target));
  const Origin origin = value.origin();
  const bool is_local = current_->unscoped()->contains(own.region);
  const bool is_gone =
      builder_ == nullptr || !own.variable->region->frame()->open || !own.region->frame()->open;
  if (!value.is_number() && (is_local || is_gone || !value.var().has_value())) {
    VarBody::bind(target, nullptr);
    target = value;
    return;
  }
  if (is_local) {
    const Type scalar(own.variable->type.dtype());
    const building::Input in = input(value, scalar, "the value assigned", origin);
    target = wrap(in.variable != nullptr ? in.variable : emit_constant(in.value, origin));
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
    return !current_->unscoped()->contains(other->region);
  };
  if (VarBody::of(target).use_count() > 1 || std::ranges::any_of(others, is_outside)) {
    refuse(origin, fmt::format("{} is named by another Var outside this body, which `=` would "
                               "change too; start from b.var(...) for a variable of its own, or "
                               "use assign() to change both",
                               describe(*own.variable)));
  }
  if (others.empty()) return;
  building::Variable* old = make_variable(own.variable->type, "old_" + own.variable->hint);
  emit(copy_op(old, {.variable = own.variable}, place(origin))).speculative = true;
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
                  building::Flow flow) {
  note_write(*target, origin);
  if (!value.is_number()) {
    const Type& type = use(value.var(), origin)->type;
    if (same_but_for_sizes(type, target->type) && !compatible(type, target->type)) {
      refuse(origin, fmt::format("{} is {} and cannot become {}; for sizes that change, make it "
                                 "with b.var(initial, type), with -1 for them in the type",
                                 describe(*target), to_string(target->type), to_string(type)));
    }
  }
  const building::Input in = input(value, target->type, "the value assigned", origin);
  if (in.variable == nullptr) {
    // As a constant, its dtype does not hang on the variable having been assigned before.
    emit({.kind = building::Kind::kConstant,
          .origin = place(origin),
          .out = {target},
          .value = in.value});
    return;
  }
  // A target network follows another by copies or averages, and must not train it. A parameter
  // that is computed afresh, as in weight normalization, must train what it is computed from.
  if (flow == building::Flow::kThrough && target->parameter &&
      (in.variable->parameter || averages_parameters(*target, {in.variable}))) {
    flow = building::Flow::kStopped;
  }
  if (widen(in.variable->type, target->type) == target->type) {
    emit(copy_op(target, in, place(origin))).flow = flow;
  } else {
    emit({.kind = building::Kind::kCheckSizes,
          .origin = place(origin),
          .in = {in},
          .out = {target},
          .flow = flow});
  }
}

void Draft::overwrite(const Var& target, const Operand& value) {
  store(writable(target, value.origin()), value, value.origin(), building::Flow::kStopped);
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
  building::Op op = kernel_op(kernel, args, attributes, assigned, origin);
  if (op.out.size() != out.size()) {
    refuse(origin, fmt::format("{} gives {}, not {}", quote(kernel),
                               counted(op.out.size(), "result"), out.size()));
  }
  const auto is_tensor = [](const building::Variable* variable) {
    return variable->type.is_tensor();
  };
  const auto is_averaged = [&](const building::Variable* v) {
    return averages_parameters(*v, reads(op));
  };
  if (kernels->kernel(kernel).gradient ? std::ranges::all_of(targets, is_averaged)
                                       : std::ranges::all_of(targets, is_tensor)) {
    op.flow = building::Flow::kStopped;
  }
  std::vector<std::pair<building::Variable*, building::Variable*>> indirect;
  for (size_t i = 0; i < targets.size(); ++i) {
    const Type& type = targets[i]->type;
    if (same_but_for_sizes(op.out[i]->type, type) && widen(op.out[i]->type, type) == type) {
      op.out[i] = targets[i];
    } else {
      indirect.emplace_back(targets[i], op.out[i]);
    }
  }
  emit(std::move(op));
  for (const auto& [target, result] : indirect) store(target, wrap(result), origin);
}

}  // namespace sluice
