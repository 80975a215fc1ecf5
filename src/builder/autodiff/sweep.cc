#include "builder/autodiff/sweep.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "builder/narrow_floats.h"
#include "tensor/dtype.h"

namespace sluice::building {
namespace {

bool has_only_tensors(const Op& op) {
  bool found = true;
  const auto check = [&](const Variable* variable) { found &= variable->type.is_tensor(); };
  for_each_variable_read(op, check);
  for_each_variable_written(op, check);
  return found;
}

bool only_computes(const Op& op, const Registry& kernels) {
  if (op.kind == Kind::kConstant) return true;
  if (!has_only_tensors(op)) return false;
  return op.kind == Kind::kCheckSizes || (op.kind == Kind::kKernel && op.ok == nullptr &&
                                          kernels.kernel(op.text).effects != Effects::kAny);
}

}  // namespace

void Sweep::differentiate(Visit visit, std::vector<bool> is_wanted) {
  if (std::ranges::none_of(visit.gradients, &Adjoint::is_reached)) return;
  visit_ = std::move(visit);
  is_wanted_ = std::move(is_wanted);
  widens_ = false;
  widened_.clear();
  const GradientScope scope(draft_, op().origin);
  reach_ = reach_of(visit_.gradients);
  const bool is_flat = std::ranges::none_of(
      visit_.gradients, [](const Adjoint& gradient) { return gradient.sum != nullptr; });
  if (!is_flat) follow_rule();
  // An op such as round gives its operands no sum, but still marks them as reached.
  if (op().text == "stop_gradient" || (!is_flat && arg_count() != 1)) return;
  for (int arg = 0; arg < arg_count(); ++arg) {
    if (needs(arg)) add(adjoint_of(*argument(arg)), reach_);
  }
}

void Sweep::follow_rule() {
  if (op().kind == Kind::kCheckSizes || ir::is_copy(op())) return set(0, grad(0));
  if (op().kind != Kind::kKernel) refuse_passing(op());
  constexpr std::string_view kRemedy = "compute this with kernels that have gradients";
  const Kernel& kernel = draft_.kernels->kernel(op().text);
  if (!kernel.gradient) {
    refuse_passing(op(), fmt::format("the kernel {}, which has none", quote(op().text)),
                   fmt::format("{}, or give a kernel of your own a gradient", kRemedy));
  }
  if (op().ok != nullptr) {
    refuse_passing(op(), "a kernel that is allowed to fail", "use apply() rather than try_apply()");
  }
  widens_ = !kernel.is_users && has_only_tensors(op());
  try {
    kernel.gradient(*this);
  } catch (const InvalidProgram&) {
    throw;
  } catch (const Error& error) {
    refuse_passing(op(), fmt::format("the kernel {}: {}", quote(op().text), error.what()), kRemedy);
  }
}

void Sweep::refuse_passing(const Op& op, std::string_view what, std::string_view remedy) const {
  refuse_at(place_, fmt::format("the gradient cannot pass {}", what), op.origin,
            fmt::format("it is here; to train what comes before it, {}", remedy));
}

void Sweep::refuse_passing(const Op& op) const {
  if (op.kind == Kind::kScope) {
    refuse_passing(op, "a scope that contains failures", "take the gradient inside it");
  }
  refuse_passing(op, op.kind == Kind::kSelect ? "a select" : "a channel",
                 "send the gradient back to a BackwardPass");
}

void Sweep::add(Adjoint& to, const Adjoint& more) {
  if (!more.is_reached) return;
  if (to.sum == nullptr || more.sum == nullptr) {
    if (to.sum == nullptr) to.sum = more.sum;
  } else {
    const char* kernel = to.sum->type.is_tensor() ? "add" : "sequence_add";
    to.sum = variable_of(
        draft_.apply_one(kernel, {draft_.wrap(to.sum), draft_.wrap(more.sum)}, {}, origin_));
  }
  if (!std::exchange(to.is_reached, true) || more.reached_if == nullptr) {
    to.reached_if = more.reached_if;
  } else if (to.reached_if != nullptr && to.reached_if != more.reached_if) {
    to.reached_if = variable_of(draft_.wrap(to.reached_if) || draft_.wrap(more.reached_if));
  }
}

Adjoint Sweep::reach_of(const std::vector<Adjoint>& adjoints) {
  Adjoint reach;
  for (const Adjoint& one : adjoints) add(reach, {nullptr, one.is_reached, one.reached_if});
  return reach;
}

Value* Sweep::argument(int index) const {
  if (index < 0 || index >= arg_count()) fail("its gradient asks for argument {}", index);
  return visit_.in[index];
}

Value* Sweep::result_value(int index) const {
  if (index < 0 || index >= std::ssize(visit_.out)) fail("its gradient asks for result {}", index);
  return visit_.out[index];
}

Var Sweep::arg(int index) {
  if (Value* value = argument(index)) return shown(recall(*value, op(), false));
  return shown(draft_.wrap(draft_.emit_constant(op().in[index]->constant, origin_)));
}

Var Sweep::result(int index) { return shown(recall(*result_value(index), op(), true)); }

bool Sweep::has_grad(int index) const {
  if (index < 0) result_value(index);
  return index < std::ssize(visit_.out) && visit_.gradients[index].sum != nullptr;
}

Var Sweep::grad(int index) {
  if (has_grad(index)) return shown(draft_.wrap(visit_.gradients[index].sum));
  return shown(zeros_as(result_value(index), true));
}

bool Sweep::needs(int arg) const {
  return arg >= 0 && arg < arg_count() && (is_wanted_.empty() || is_wanted_[arg]) &&
         argument(arg) != nullptr && is_active(argument(arg));
}

void Sweep::set(int arg, Var given) {
  Value* value = argument(arg);
  if (!needs(arg)) return;
  const Type& type = variable_of(value)->type;
  const Var gradient = widens_ ? narrowed(given, type.dtype(), origin_) : given;
  draft_.input(gradient, type,
               fmt::format("the gradient of argument {} of {}", arg, quote(op().text)), origin_);
  expect_gradient(*value);
  add(adjoint_of(*value), {variable_of(gradient), true, reach_.reached_if});
}

bool Sweep::has_sum(int arg) { return needs(arg) && adjoint_of(*argument(arg)).sum != nullptr; }

Var Sweep::take_sum(int arg) {
  if (!has_sum(arg)) return shown(zeros_as(argument(arg), false));
  return shown(draft_.wrap(std::exchange(adjoint_of(*argument(arg)).sum, nullptr)));
}

Var Sweep::derive(std::string_view kernel, const std::vector<int>& args,
                  const std::vector<int64_t>& numbers, const Attributes& attributes) {
  std::vector<ir::Value*> in;
  in.reserve(args.size() + numbers.size());
  for (const int arg : args) in.push_back(op().in[arg]);
  for (const int64_t number : numbers) in.push_back(draft_.path.literal(std::to_string(number)));
  return computed(kernel, std::move(in), attributes, false);
}

Var Sweep::shown(const Var& value) {
  if (!widens_ || !is_narrow(value.type().dtype())) return value;
  Variable*& wide = widened_[variable_of(value)];
  if (wide == nullptr) wide = variable_of(widened(value, origin_));
  return draft_.wrap(wide);
}

bool Sweep::recomputes(const Value& value) const {
  const int part = variable_of(&value)->recomputed_part;
  return part != 0 && part == variable_of(op().out[0])->recomputed_part;
}

Var Sweep::recall(const Value& value, const Op& reader, bool is_result) {
  if (!recomputed_.contains(&value)) {
    if (value.maker == nullptr || value.is_merge || !recomputes(value) ||
        !only_computes(*value.maker, *draft_.kernels)) {
      return saved(value, reader, is_result);
    }
    run_again(*value.maker);
  }
  return draft_.wrap(recomputed_.at(&value));
}

// Its random keys are operands like any other, so it draws what it drew before.
void Sweep::run_again(const Op& maker) {
  Op again = maker;
  for (ir::Value*& in : again.in) {
    if (in->is_literal()) continue;
    in = draft_.path.read(variable_of(recall(*static_cast<Value*>(in), maker, false)));
  }
  for (ir::Value*& out : again.out) {
    Variable*& copy = recomputed_[static_cast<Value*>(out)];
    copy = draft_.make_variable(variable_of(out)->type, variable_of(out)->hint);
    out = draft_.path.new_value(copy);
  }
  draft_.emit(std::move(again));
}

Var Sweep::zeros_as(Value* value, bool is_result) {
  return zeros(variable_of(value)->type, [&](std::string_view kernel, const Attributes& given) {
    return computed(kernel, {value}, given, is_result);
  });
}

Var Sweep::zeros(const Type& type, Measure measure) {
  if (!type.is_tensor()) {
    const Type& item = type.elements()[0];
    const Var shapes = measure("sequence_shapes", {{"rank", item.shape().rank()}});
    return draft_.apply_one("sequence_zeros", {shapes}, {{"dtype", item.dtype()}}, origin_);
  }
  std::vector<Operand> args{
      draft_.wrap(draft_.emit_constant(Tensor::zeros(type.dtype(), {}), origin_))};
  if (type.is_scalar()) return args[0].var();
  for (int axis = 0; axis < type.shape().rank(); ++axis) {
    const int64_t size = type.shape()[axis];
    args.push_back(size >= 0 ? Operand(size) : measure("size", {{"axis", axis}}));
  }
  return draft_.apply_one("fill", args, {}, origin_);
}

Var Sweep::placeholder(const Type& type) {
  if (type.is_tensor()) {
    return zeros(type, [&](std::string_view, const Attributes&) {
      return draft_.wrap(draft_.emit_constant(int64_t{0}, origin_));
    });
  }
  const Type& item = type.elements()[0];
  return draft_.apply_one("sequence_empty", {}, {{"dtype", item.dtype()}, {"shape", item.shape()}},
                          origin_);
}

}  // namespace sluice::building
