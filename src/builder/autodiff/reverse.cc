#include "builder/autodiff/reverse.h"

#include <algorithm>

#include "base/text.h"
#include "builder/autodiff/nested.h"
#include "builder/core/absence.h"
#include "tensor/dtype.h"

namespace sluice::building {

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
    : Sweep(draft, origin, draft.place(origin)),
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
    if (is_active(output)) add(adjoints_[output], {variable_of(output_gradients[i]), true});
  }
  // For each open loop, innermost first, what the steps inside it give.
  std::vector<Sums> within_loops;
  for (const Node& node : forward_.nodes) {
    const size_t loops = forward_.loops_around(node.step->position);
    while (within_loops.size() + loops < forward_.loops.size())
      within_loops.push_back(input_sums());
    reverse(node);
  }
  std::vector<Var> results;
  results.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) results.push_back(gradient_of_input(i, within_loops));
  return results;
}

ReverseSweep::Sums ReverseSweep::input_sums() {
  Sums sums;
  sums.reserve(forward_.inputs.size());
  for (const Value* input : forward_.inputs) sums.push_back(adjoints_[input].sum);
  return sums;
}

// The gradient through ops before a loop counts only if the loop never writes the input, which is
// not known until the loop's body is complete.
Var ReverseSweep::gradient_of_input(size_t input, const std::vector<Sums>& within_loops) {
  Variable* variable = inputs_[input];
  const auto none = [&] {
    return zeros(variable->type, [&](std::string_view kernel, const Attributes& attributes) {
      return draft_.apply_one(kernel, {draft_.wrap(variable)}, attributes, origin_);
    });
  };
  const Adjoint whole = adjoints_[forward_.inputs[input]];
  Var gradient = whole.sum != nullptr ? draft_.wrap(whole.sum) : none();
  if (!whole.is_reached) mark_absent(gradient);
  if (whole.reached_if != nullptr) {
    // The sum may be another input's too.
    Variable* own = draft_.make_variable(gradient.type(), variable->hint);
    draft_.store(own, gradient, origin_);
    gradient = draft_.wrap(own);
    mark_absent(gradient, draft_.wrap(whole.reached_if));
  }
  Variable* around = whole.sum;
  for (size_t n = within_loops.size(); n-- > 0;) {
    Variable* within = within_loops[n][input];
    if (std::exchange(around, within) == within) continue;
    const Var counts =
        draft_.is_unwritten(*forward_.loops[forward_.loops.size() - 1 - n], *variable);
    gradient = draft_.apply_one(
        "where", {counts, gradient, within != nullptr ? draft_.wrap(within) : none()}, {}, origin_);
    if (within == nullptr) mark_absent(gradient, counts);
  }
  return gradient;
}

void ReverseSweep::reverse(const Node& node) {
  node_ = &node;
  const Op& op = *node.step->op;
  Visit visit{&op, node.in, node.out};
  for (const Value* value : node.out) {
    const auto found = adjoints_.find(value);
    const bool passes = found != adjoints_.end() && forward_.passes_gradient(value);
    visit.gradients.push_back(passes ? found->second : Adjoint());
  }
  const auto has_sum = [](const Adjoint& gradient) { return gradient.sum != nullptr; };
  if (is_loop_or_branch(op) && node.step->head_of == nullptr &&
      std::ranges::any_of(visit.gradients, has_sum)) {
    reverse_nested(node, visit.gradients);
  } else {
    differentiate(std::move(visit));
  }
}

void ReverseSweep::reverse_nested(const Node& node, const std::vector<Adjoint>& gradients) {
  const Op& op = *node.step->op;
  Adjoints after;
  for (size_t i = 0; i < node.out.size(); ++i) {
    if (gradients[i].is_reached) after.emplace(variable_of(node.out[i]), gradients[i]);
  }
  const Adjoints before = NestedSweep(draft_, forward_, *node.step, origin_, place_).run(after);
  const GradientScope scope(draft_, op.origin);
  for (const Value* value : node.in) {
    Variable* variable = variable_of(value);
    const auto found = before.find(variable);
    if (found == before.end() || !is_active(value)) continue;
    if (std::ranges::count(forward_.inputs, value) > 0 &&
        std::ranges::count(node.out, variable, &ir::Value::variable) > 0) {
      refuse_passing(op, "a loop or branch that assigns the input itself",
                     "let it work on a copy made with b.var(...), or take the gradient inside it");
    }
    expect_gradient(*value);
    add(adjoints_[value], found->second);
  }
}

void ReverseSweep::expect_gradient(const Value& value) {
  pin_across_loops(value, forward_.loops_around(node_->step->position));
}

// A value from before an open loop is the same in every iteration only if the loop never writes it.
void ReverseSweep::pin_across_loops(const Value& value, size_t loops_around_use) {
  if (!forward_.passes_gradient(&value)) return;
  const size_t loops = forward_.loops_around(position_of(value));
  if (loops >= loops_around_use) return;
  Body& loop = *forward_.loops[loops];
  const Variable* variable = variable_of(&value);
  if (variable->written_at > loop.opened_at) {
    ir::walk(std::as_const(*loop.ops), [&](const Op& op) {
      if (std::ranges::count(op.out, variable, &ir::Value::variable) == 0) return;
      refuse_passing(op, "from one iteration of a loop to the previous, by an assignment",
                     "take the gradient after the loop");
    });
  }
  loop.pinned.emplace(variable, place_);
}

// Takes a copy beside the forward op only where the variable itself may have changed, since a live
// copy would keep an optimizer from writing in place.
Var ReverseSweep::saved(const Value& value, const Op& op, bool is_result) {
  const Step& step = &op == &this->op() ? *node_->step : *static_cast<Value*>(op.out[0])->step;
  Variable* variable = variable_of(&value);
  if (!forward_.may_be_lost(value, step)) return draft_.wrap(variable);
  Variable*& copy = kept_[&value];
  if (copy == nullptr) {
    Path& path = draft_.path;
    copy = draft_.make_variable_in(path.body_at(step.position), variable->type,
                                   "saved_" + variable->hint);
    Op saving = copy_op(path.new_value(copy), path.read(variable), op.origin);
    saving.speculative = true;
    is_result ? path.insert_after(step, std::move(saving))
              : path.insert_before(step, std::move(saving));
  }
  return draft_.wrap(copy);
}

Var ReverseSweep::computed(std::string_view kernel, std::vector<ir::Value*> in,
                           const Attributes& attributes, bool after) {
  Step& step = *node_->step;
  const Place place = (after ? Place::after : Place::before)(*step.list, step.op);
  return Tape(draft_, step, origin_).computed_at(place, kernel, std::move(in), attributes);
}

}  // namespace sluice::building
