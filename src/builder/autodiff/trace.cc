#include "builder/autodiff/trace.h"

#include <algorithm>
#include <ranges>

#include "tensor/dtype.h"

namespace sluice::building {
namespace {

using VariableSet = std::set<const Variable*>;

bool holds_floats(const Type& type) {
  if (type.kind() == Type::Kind::kList) return holds_floats(type.elements()[0]);
  return type.is_tensor() && is_float(type.dtype());
}

// Adds to `active` what the op computes from it, and to `channels` those that it is sent on.
void spread(const Op& op, VariableSet& active, VariableSet& channels) {
  const std::vector<Variable*> read = reads(op);
  const auto is_active = [&](const Variable* v) {
    return active.contains(v) || (op.kind != Kind::kSend && channels.contains(v));
  };
  if (op.flow == Flow::kStopped || std::ranges::none_of(read, is_active)) return;
  for (const Variable* variable : op.out) {
    if (holds_floats(variable->type)) active.insert(variable);
  }
  if (op.kind == Kind::kSend) channels.insert(op.in[0].variable);
  if (op.kind != Kind::kStart && op.kind != Kind::kCall) return;
  for (const Variable* variable : read) {
    if (variable->type.kind() == Type::Kind::kChannel) channels.insert(variable);
  }
}

// The variables that the op writes and that outlast it.
void add_written(const Op& op, std::vector<Variable*>& written) {
  if (op.kind == Kind::kGo) return;
  for (Variable* variable : writes(op)) written.push_back(variable);
  for (const Ops& body : op.bodies) {
    for (const Op& inner : body) add_written(inner, written);
  }
}

}  // namespace

Trace::Trace(Draft& draft, const std::vector<Variable*>& output_variables,
             const std::vector<Variable*>& input_variables, const std::string& origin)
    : input_variables_(input_variables) {
  for (bool inlined = true; inlined;) {
    record(draft);
    outputs.clear();
    for (Variable* variable : output_variables) outputs.push_back(value_of(variable));
    cut_outdated_copies();
    find_inputs();
    find_active();
    inlined = false;
    for (const Step& step : steps) {
      if (step.op->kind != Kind::kCall || !passes_gradient(step)) continue;
      inline_call(draft, step, origin);
      inlined = true;
    }
  }
}

bool Trace::passes_gradient(const Step& step) {
  return std::ranges::any_of(step.out, [](const Value* value) {
    return value->reached && value->derived && value->maker != nullptr;
  });
}

void Trace::record(Draft& draft) {
  steps.clear();
  loops.clear();
  values_.clear();
  current_.clear();
  std::vector<Region*> open;
  for (Region* r = &draft.region(); r != nullptr; r = r->parent) open.insert(open.begin(), r);
  region_ = open[0];
  record(*open[0]->ops, std::span(open).subspan(1));
}

// `open` are the regions inside these ops that are still being built, outermost first.
void Trace::record(Ops& ops, std::span<Region* const> open) {
  const bool ends_in_open_op = !open.empty() && open[0]->op != nullptr;
  const auto end = ends_in_open_op ? std::prev(ops.end()) : ops.end();
  for (auto op = ops.begin(); op != end; ++op) {
    if (op->kind == Kind::kScope) {
      record(op->bodies[0], {});
    } else {
      add_step(ops, op);
    }
  }
  if (open.empty()) return;
  Region& region = *open[0];
  region_ = &region;
  if (region.role == Region::Role::kLoop) enter_loop(region);
  if (ends_in_open_op) {
    // What a for_each or a select case receives is as good as the result of a recv.
    Op& header = headers_.emplace_back(Op{.kind = Kind::kRecv,
                                          .origin = region.op->origin,
                                          .in = region.op->in,
                                          .out = region.op->out});
    if (!header.out.empty()) add_step(headers_, std::prev(headers_.end()));
  }
  record(*region.ops, open.subspan(1));
}

// An input that the loop writes is another value inside than before it, on the first turn too. What
// was taken from it before is then a constant. ReverseSweep sees to writes that are yet to come.
void Trace::enter_loop(Region& loop) {
  loops.push_back(&loop);
  for (Variable* variable : input_variables_) {
    if (!loop.written.contains(variable)) continue;
    current_[variable] = &values_.emplace_back(Value{.variable = variable, .carried = true});
  }
}

Trace::Value* Trace::value_of(Variable* variable) {
  Value*& value = current_[variable];
  if (value == nullptr) value = &values_.emplace_back(Value{variable});
  return value;
}

void Trace::add_step(Ops& ops, Ops::iterator op) {
  Step& step = steps.emplace_back(Step{region_, &ops, op, static_cast<int>(loops.size())});
  std::vector<Variable*> written;
  add_written(*op, written);
  walk(*op, [&](const Op& part) {
    for (const Input& in : part.in) {
      step.in.push_back(in.variable != nullptr ? value_of(in.variable) : nullptr);
      const bool moves = part.kind == Kind::kSend && !part.flag && op->kind != Kind::kGo;
      if (moves && in.variable != nullptr) step.in.back()->replaced = true;
    }
  });
  for (Variable* variable : written) {
    Value* old = value_of(variable);
    if (old->maker == &step) continue;
    old->replaced = true;
    old->overwritten_at = steps.size();
    // A loop or branch may also leave it as it was.
    if (!op->bodies.empty()) step.in.push_back(old);
    step.out.push_back(current_[variable] =
                           &values_.emplace_back(Value{variable, &step, step.loops}));
    step.out.back()->made_at = steps.size();
  }
}

// A variable that keeps an input's old value is a constant, even to outputs that read nothing else.
void Trace::cut_outdated_copies() {
  size_t computed_at = 0;
  for (const Value* output : outputs) computed_at = std::max(computed_at, output->made_at);
  const VariableSet wanted(input_variables_.begin(), input_variables_.end());
  for (Step& step : steps) {
    if (!is_copy_op(*step.op) && step.op->kind != Kind::kCheckSizes) continue;
    Value*& source = step.in[0];
    if (source != nullptr && source->overwritten_at < computed_at &&
        wanted.contains(source->variable) && step.op->out[0]->declared) {
      source = nullptr;
    }
  }
}

// Of the values that an input's variable has had, the latest one that the outputs depend on counts.
void Trace::find_inputs() {
  for (Value* output : outputs) output->reached = true;
  for (const Step& step : std::views::reverse(steps)) {
    if (step.op->flow == Flow::kStopped) continue;
    if (std::ranges::none_of(step.out, &Value::reached)) continue;
    for (Value* value : step.in) {
      if (value != nullptr) value->reached = true;
    }
  }
  std::unordered_map<const Variable*, Value*> latest;
  for (Value& value : values_) {
    if (value.carried) latest.erase(value.variable);
    if (value.reached) latest[value.variable] = &value;
  }
  inputs.clear();
  for (Variable* variable : input_variables_) {
    Value* value = inputs.emplace_back(latest[variable]);
    // One that was only sent away still marks the channels that the outputs may have come from.
    if (value == nullptr) value = value_of(variable);
    value->active = true;
    // How state or a message came by its value is history, and no part of the function.
    if (variable->declared || (value->maker != nullptr && value->maker->op->kind == Kind::kRecv)) {
      value->maker = nullptr;
    }
  }
}

void Trace::activate(Step& step) {
  VariableSet active;
  for (const Value* value : step.in) {
    if (value != nullptr && value->active) active.insert(value->variable);
  }
  const bool compound = !step.op->bodies.empty();
  const bool depends = !active.empty() || std::ranges::any_of(reads(*step.op), [&](const auto* v) {
    return active_channels_.contains(v);
  });
  size_t before = 0;
  do {
    before = active.size() + active_channels_.size();
    walk(*step.op, [&](const Op& op) { spread(op, active, active_channels_); });
  } while (compound && active.size() + active_channels_.size() != before);
  for (Value* value : step.out) {
    value->derived = compound ? active.contains(value->variable)
                              : depends && step.op->flow == Flow::kThrough &&
                                    holds_floats(value->variable->type);
    value->active |= value->derived;
  }
}

// A block started earlier may receive what is sent later, so channels take more than one pass.
void Trace::find_active() {
  active_channels_.clear();
  size_t before = 0;
  do {
    before = active_channels_.size();
    for (Step& step : steps) activate(step);
  } while (active_channels_.size() != before);
}

}  // namespace sluice::building
