#include "builder/autodiff/reverse.h"

#include <algorithm>
#include <ranges>

#include "base/fail.h"
#include "base/text.h"
#include "builder/core/absence.h"
#include "builder/narrow_floats.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice::building {
namespace {

std::vector<Variable*> float_tensors(Draft& draft, const std::vector<Var>& vars, Origin origin) {
  std::vector<Variable*> variables;
  for (const Var& var : vars) {
    const Variable& variable = *variables.emplace_back(draft.use(var, origin));
    if (!variable.type.is_tensor() || !is_float(variable.type.dtype())) {
      draft.refuse(origin, fmt::format("gradients are for tensors of floats, but {} is {}",
                                       describe(variable), to_string(variable.type)));
    }
  }
  return variables;
}

// While it lives, what is emitted is part of a gradient, and is reported at `place`.
class GradientScope {
 public:
  GradientScope(Draft& draft, const std::string& place)
      : draft_(draft), outer_(std::exchange(draft.differentiating, &place)) {}
  GradientScope(const GradientScope&) = delete;
  GradientScope& operator=(const GradientScope&) = delete;
  ~GradientScope() { draft_.differentiating = outer_; }

 private:
  Draft& draft_;
  const std::string* outer_;
};

}  // namespace

ReverseSweep::ReverseSweep(Draft& draft, const std::vector<Var>& outputs,
                           const std::vector<Var>& inputs, Origin origin)
    : draft_(draft),
      origin_(origin),
      place_(draft.place(origin)),
      inputs_(float_tensors(draft, inputs, origin)),
      trace_(draft, float_tensors(draft, outputs, origin), inputs_, place_) {}

std::vector<Var> ReverseSweep::run(const std::vector<Var>& output_gradients) {
  const GradientScope scope(draft_, place_);
  if (output_gradients.size() != trace_.outputs.size()) {
    draft_.refuse(origin_,
                  fmt::format("{} given for {}", counted(output_gradients.size(), "gradient"),
                              counted(trace_.outputs.size(), "output")));
  }
  for (size_t i = 0; i < output_gradients.size(); ++i) {
    Value* output = trace_.outputs[i];
    draft_.input(output_gradients[i], output->variable->type, "an output's gradient", origin_);
    pin_across_loops(*output, static_cast<int>(trace_.loops.size()));
    if (output->active) accumulate(output, output_gradients[i]);
  }
  // For each open loop, innermost first, what the steps inside it give.
  std::vector<Sums> within_loops;
  for (Step& step : std::views::reverse(trace_.steps)) {
    while (within_loops.size() + step.loops < trace_.loops.size()) {
      within_loops.push_back(input_sums());
    }
    const auto has_gradient = [&](const Value* value) {
      return value->derived && value->maker != nullptr && gradients_.contains(value);
    };
    if (std::ranges::any_of(step.out, has_gradient)) differentiate(step);
    follow_flat(step);
  }
  std::vector<Var> results;
  results.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) results.push_back(gradient_of_input(i, within_loops));
  return results;
}

ReverseSweep::Sums ReverseSweep::input_sums() const {
  Sums sums;
  for (const Value* input : trace_.inputs) {
    const auto found = gradients_.find(input);
    sums.push_back(found != gradients_.end() ? found->second : nullptr);
  }
  return sums;
}

// What comes from before a loop counts only if the loop leaves the input alone, and the rest of the
// loop's body is not known yet.
Var ReverseSweep::gradient_of_input(size_t input, const std::vector<Sums>& within_loops) {
  Variable* variable = inputs_[input];
  const auto zeros = [&] {
    return zeros_like(variable->type, [&] { return draft_.wrap(variable); });
  };
  const auto whole = gradients_.find(trace_.inputs[input]);
  if (whole == gradients_.end()) {
    Var none = zeros();
    if (!flat_.contains(trace_.inputs[input])) mark_absent(none);
    return none;
  }
  Var gradient = draft_.wrap(whole->second);
  Variable* around = whole->second;
  for (size_t n = within_loops.size(); n-- > 0;) {
    Variable* within = within_loops[n][input];
    if (std::exchange(around, within) == within) continue;
    const Var counts = draft_.is_unwritten(*trace_.loops[trace_.loops.size() - 1 - n], *variable);
    gradient = draft_.apply_one(
        "where", {counts, gradient, within != nullptr ? draft_.wrap(within) : zeros()}, {},
        origin_);
    if (within == nullptr) mark_absent(gradient, counts);
  }
  return gradient;
}

void ReverseSweep::follow_flat(const Step& step) {
  if (step.op->text == "stop_gradient") return;
  const auto is_flat = [&](const Value* value) {
    if (!value->derived || value->maker == nullptr) return false;
    return flat_.contains(value) ||
           (step.in.size() == 1 && gradients_.contains(value) && !gradients_.contains(step.in[0]));
  };
  if (std::ranges::none_of(step.out, is_flat)) return;
  for (const Value* value : step.in) {
    if (value != nullptr && value->active) flat_.insert(value);
  }
}

void ReverseSweep::refuse_passing(const Op& op, std::string_view what,
                                  std::string_view remedy) const {
  refuse_at(place_, fmt::format("the gradient cannot pass {}", what), op.origin,
            fmt::format("it is here; to train what comes before it, {}", remedy));
}

void ReverseSweep::differentiate(Step& step) {
  step_ = &step;
  widens_ = false;
  widened_.clear();
  const Op& op = *step.op;
  const GradientScope scope(draft_, op.origin);
  if (op.kind == Kind::kCheckSizes || is_copy_op(op)) {
    set(0, grad(0));
  } else if (op.kind == Kind::kKernel) {
    differentiate_kernel(op);
  } else if (is_loop(op.kind)) {
    refuse_passing(op, "a loop", "unroll it with a C++ loop, or take the gradient inside it");
  } else if (op.kind == Kind::kIfElse) {
    refuse_passing(op, "a branch", "choose with where(), or take the gradient inside the branch");
  } else {
    refuse_passing(op, op.kind == Kind::kSelect ? "a select" : "a channel",
                   "send the gradient back to a BackwardPass");
  }
}

void ReverseSweep::differentiate_kernel(const Op& op) {
  constexpr std::string_view kRemedy = "compute this with kernels that have gradients";
  const Kernel& kernel = draft_.kernels->kernel(op.text);
  if (!kernel.gradient) {
    refuse_passing(op, fmt::format("the kernel {}, which has none", quote(op.text)),
                   fmt::format("{}, or give a kernel of your own a gradient", kRemedy));
  }
  if (op.ok != nullptr) {
    refuse_passing(op, "a kernel that is allowed to fail", "use apply() rather than try_apply()");
  }
  widens_ = !kernel.is_users;
  try {
    kernel.gradient(*this);
  } catch (const InvalidProgram&) {
    throw;
  } catch (const Error& error) {
    refuse_passing(op, fmt::format("the kernel {}: {}", quote(op.text), error.what()), kRemedy);
  }
}

// A value from before an open loop is the same on every turn only if the loop never writes to it.
void ReverseSweep::pin_across_loops(const Value& value, int loops_around_use) {
  if (!value.derived || value.maker == nullptr || value.loops >= loops_around_use) return;
  Region& loop = *trace_.loops[value.loops];
  walk(*loop.ops, [&](const Op& op) {
    if (std::ranges::count(op.out, value.variable) > 0) {
      refuse_passing(op, "from one turn of a loop to the one before, by an assignment",
                     "unroll the turns with a C++ loop");
    }
  });
  loop.pinned.emplace_back(value.variable, place_);
}

Trace::Value* ReverseSweep::argument(int index) const {
  if (index < 0 || index >= arg_count()) fail("its gradient asks for argument {}", index);
  return step_->in[index];
}

Trace::Value* ReverseSweep::result(int index) const {
  if (index < 0 || index >= std::ssize(step_->out)) fail("its gradient asks for result {}", index);
  return step_->out[index];
}

Var ReverseSweep::arg(int index) {
  if (Value* value = argument(index)) return shown(recall(*value, *step_, false));
  return shown(draft_.wrap(draft_.emit_constant(step_->op->in[index].value, origin_)));
}

Var ReverseSweep::output(int index) { return shown(recall(*result(index), *step_, true)); }

Var ReverseSweep::grad(int index) {
  if (has_grad(index)) return shown(draft_.wrap(gradients_.at(result(index))));
  return shown(zeros_like(result(index)->variable->type, [&] { return output(index); }));
}

bool ReverseSweep::needs(int arg) const {
  return arg >= 0 && arg < arg_count() && argument(arg) != nullptr && argument(arg)->active;
}

void ReverseSweep::set(int arg, Var given) {
  Value* value = argument(arg);
  if (!needs(arg)) return;
  const Var gradient = widens_ ? narrowed(given, value->variable->type.dtype(), origin_) : given;
  draft_.input(gradient, value->variable->type,
               fmt::format("the gradient of argument {} of {}", arg, quote(step_->op->text)),
               origin_);
  pin_across_loops(*value, step_->loops);
  accumulate(value, gradient);
}

void ReverseSweep::accumulate(Value* value, const Var& gradient) {
  Variable*& sum = gradients_[value];
  sum = draft_.use(sum == nullptr ? gradient : draft_.wrap(sum) + gradient, origin_);
}

Var ReverseSweep::shown(const Var& value) {
  if (!widens_ || !is_narrow(value.type().dtype())) return value;
  Variable*& wide = widened_[variable_of(value)];
  if (wide == nullptr) wide = variable_of(widened(value, origin_));
  return draft_.wrap(wide);
}

// Takes a copy beside the forward op only where the variable itself may have changed, since a live
// copy would keep an optimizer from writing in place.
Var ReverseSweep::recall(Value& value, const Step& step, bool after) {
  if (!trace_.may_be_lost(value, step)) return draft_.wrap(value.variable);
  Variable*& copy = kept_[&value];
  if (copy == nullptr) {
    copy = draft_.make_variable_in(*step.region, value.variable->type,
                                   "saved_" + value.variable->hint);
    step.list
        ->insert(after ? std::next(step.op) : step.op,
                 copy_op(copy, {value.variable}, step.op->origin))
        ->speculative = true;
  }
  return draft_.wrap(copy);
}

Var ReverseSweep::zeros_like(const Type& type, FunctionRef<Var()> value) {
  std::vector<Operand> args{
      draft_.wrap(draft_.emit_constant(Tensor::zeros(type.dtype(), {}), origin_))};
  for (int axis = 0; axis < type.shape().rank(); ++axis) {
    const int64_t size = type.shape()[axis];
    args.push_back(size >= 0 ? Operand(size)
                             : draft_.apply_one("size", {value()}, {{"axis", axis}}, origin_));
  }
  return draft_.apply_one("fill", args, {}, origin_);
}

}  // namespace sluice::building
