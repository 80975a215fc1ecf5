#include "builder/autodiff/reverse.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "builder/core/absence.h"
#include "builder/narrow_floats.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice::building {
namespace {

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

ReverseSweep::ReverseSweep(Draft& draft, const std::vector<Var>& outputs,
                           const std::vector<Var>& inputs, Origin origin)
    : draft_(draft),
      origin_(origin),
      place_(draft.place(origin)),
      inputs_(float_tensors(draft, inputs, origin)),
      forward_(draft, float_tensors(draft, outputs, origin), inputs_, place_) {}

std::vector<Var> ReverseSweep::run(const std::vector<Var>& output_gradients) {
  const GradientScope scope(draft_, place_);
  if (output_gradients.size() != forward_.outputs.size()) {
    draft_.refuse(origin_,
                  fmt::format("{} given for {}", counted(output_gradients.size(), "gradient"),
                              counted(forward_.outputs.size(), "output")));
  }
  for (size_t i = 0; i < output_gradients.size(); ++i) {
    Value* output = forward_.outputs[i];
    draft_.input(output_gradients[i], variable_of(output)->type, "an output's gradient", origin_);
    pin_across_loops(*output, forward_.loops.size());
    if (forward_.is_active(output)) accumulate(output, output_gradients[i]);
  }
  // For each open loop, innermost first, what the steps inside it give.
  std::vector<Sums> within_loops;
  const auto has_gradient = [&](const Value* value) {
    return forward_.passes_gradient(value) && gradients_.contains(value);
  };
  for (const Node& node : forward_.nodes) {
    const size_t loops = forward_.loops_around(node.step->position);
    while (within_loops.size() + loops < forward_.loops.size())
      within_loops.push_back(input_sums());
    if (std::ranges::any_of(node.out, has_gradient)) differentiate(node);
    follow_flat(node);
  }
  std::vector<Var> results;
  results.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) results.push_back(gradient_of_input(i, within_loops));
  return results;
}

ReverseSweep::Sums ReverseSweep::input_sums() const {
  Sums sums;
  for (const Value* input : forward_.inputs) {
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
  const auto whole = gradients_.find(forward_.inputs[input]);
  if (whole == gradients_.end()) {
    Var none = zeros();
    if (!flat_.contains(forward_.inputs[input])) mark_absent(none);
    return none;
  }
  Var gradient = draft_.wrap(whole->second);
  Variable* around = whole->second;
  for (size_t n = within_loops.size(); n-- > 0;) {
    Variable* within = within_loops[n][input];
    if (std::exchange(around, within) == within) continue;
    const Var counts =
        draft_.is_unwritten(*forward_.loops[forward_.loops.size() - 1 - n], *variable);
    gradient = draft_.apply_one(
        "where", {counts, gradient, within != nullptr ? draft_.wrap(within) : zeros()}, {},
        origin_);
    if (within == nullptr) mark_absent(gradient, counts);
  }
  return gradient;
}

void ReverseSweep::follow_flat(const Node& node) {
  if (node.step->op->text == "stop_gradient") return;
  const auto is_flat = [&](const Value* value) {
    if (!forward_.passes_gradient(value)) return false;
    return flat_.contains(value) ||
           (node.in.size() == 1 && gradients_.contains(value) && !gradients_.contains(node.in[0]));
  };
  if (std::ranges::none_of(node.out, is_flat)) return;
  for (const Value* value : node.in) {
    if (value != nullptr && forward_.is_active(value)) flat_.insert(value);
  }
}

void ReverseSweep::refuse_passing(const Op& op, std::string_view what,
                                  std::string_view remedy) const {
  refuse_at(place_, fmt::format("the gradient cannot pass {}", what), op.origin,
            fmt::format("it is here; to train what comes before it, {}", remedy));
}

// One rule for each kind of op.
void ReverseSweep::differentiate(const Node& node) {
  node_ = &node;
  widens_ = false;
  widened_.clear();
  const Op& op = *node.step->op;
  const GradientScope scope(draft_, op.origin);
  if (op.kind == Kind::kCheckSizes || ir::is_copy(op)) {
    set(0, grad(0));
  } else if (op.kind == Kind::kKernel) {
    differentiate_kernel(op);
  } else if (ir::is_loop(op.kind) && node.step->head_of == nullptr) {
    refuse_passing(op, "a loop", "unroll it with a C++ loop, or take the gradient inside it");
  } else if (op.kind == Kind::kIfElse) {
    refuse_passing(op, "a branch", "choose with where(), or take the gradient inside the branch");
  } else if (op.kind == Kind::kScope) {
    refuse_passing(op, "a scope that contains failures", "take the gradient inside it");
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
void ReverseSweep::pin_across_loops(const Value& value, size_t loops_around_use) {
  if (!forward_.passes_gradient(&value)) return;
  const size_t loops = forward_.loops_around(position_of(value));
  if (loops >= loops_around_use) return;
  Body& loop = *forward_.loops[loops];
  const Variable* variable = variable_of(&value);
  if (variable->written_at > loop.opened_at) {
    ir::walk(std::as_const(*loop.ops), [&](const Op& op) {
      if (std::ranges::count(op.out, variable, &ir::Value::variable) == 0) return;
      refuse_passing(op, "from one turn of a loop to the one before, by an assignment",
                     "unroll the turns with a C++ loop");
    });
  }
  loop.pinned.emplace(variable, place_);
}

Value* ReverseSweep::argument(int index) const {
  if (index < 0 || index >= arg_count()) fail("its gradient asks for argument {}", index);
  return node_->in[index];
}

Value* ReverseSweep::result_value(int index) const {
  if (index < 0 || index >= std::ssize(node_->out)) fail("its gradient asks for result {}", index);
  return node_->out[index];
}

Var ReverseSweep::arg(int index) {
  if (Value* value = argument(index)) return shown(recall(*value, false));
  return shown(draft_.wrap(draft_.emit_constant(op().in[index]->constant, origin_)));
}

Var ReverseSweep::output(int index) { return shown(recall(*result_value(index), true)); }

Var ReverseSweep::grad(int index) {
  if (has_grad(index)) return shown(draft_.wrap(gradients_.at(result_value(index))));
  return shown(zeros_like(variable_of(result_value(index))->type, [&] { return output(index); }));
}

bool ReverseSweep::needs(int arg) const {
  return arg >= 0 && arg < arg_count() && forward_.is_active(argument(arg));
}

void ReverseSweep::set(int arg, Var given) {
  Value* value = argument(arg);
  if (!needs(arg)) return;
  const Var gradient = widens_ ? narrowed(given, variable_of(value)->type.dtype(), origin_) : given;
  draft_.input(gradient, variable_of(value)->type,
               fmt::format("the gradient of argument {} of {}", arg, quote(op().text)), origin_);
  pin_across_loops(*value, forward_.loops_around(node_->step->position));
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
Var ReverseSweep::recall(const Value& value, bool after) {
  const Step& step = *node_->step;
  Variable* variable = variable_of(&value);
  if (!forward_.may_be_lost(value, step)) return draft_.wrap(variable);
  Variable*& copy = kept_[&value];
  if (copy == nullptr) {
    Path& path = draft_.path;
    copy = draft_.make_variable_in(path.body_at(step.position), variable->type,
                                   "saved_" + variable->hint);
    Op saving = copy_op(path.new_value(copy), path.read(variable), op().origin);
    saving.speculative = true;
    after ? path.insert_after(step, std::move(saving))
          : path.insert_before(step, std::move(saving));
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
