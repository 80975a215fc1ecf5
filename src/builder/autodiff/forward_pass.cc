#include "builder/autodiff/forward_pass.h"

#include <algorithm>
#include <ranges>

#include "builder/autodiff/inline.h"
#include "tensor/dtype.h"

namespace sluice::building {
namespace {

using VariableSet = std::unordered_set<const Variable*>;

bool holds_floats(const Type& type) {
  if (type.kind() == Type::Kind::kList) return holds_floats(type.elements()[0]);
  return type.is_tensor() && is_float(type.dtype());
}

// Adds to `active` what the op computes from active variables, and to `channels` the channels that
// it sends them on.
void spread(const Op& op, VariableSet& active, VariableSet& channels) {
  bool depends = false;
  for_each_variable_read(op, [&](const Variable* variable) {
    depends |= active.contains(variable) || (op.kind != Kind::kSend && channels.contains(variable));
  });
  if (op.stops_gradient || !depends) return;
  for (const ir::Value* value : op.out) {
    if (holds_floats(variable_of(value)->type)) active.insert(variable_of(value));
  }
  if (op.kind == Kind::kSend) channels.insert(variable_of(op.in[0]));
  if (!runs_block(op)) return;
  for_each_variable_read(op, [&](const Variable* variable) {
    if (is_channel(variable)) channels.insert(variable);
  });
}

bool is_compound(const Step& step) { return !step.op->regions.empty() && step.head_of == nullptr; }

// An open loop's arguments and its index come from nothing that gradients see.
bool has_maker(const Value& value) {
  return value.step != nullptr && !is_open_argument(value) && &value != value.maker->index;
}

// Gradients stop at an input that is state or a received message: how it got its value is not part
// of the differentiated function.
bool ends_gradients(const Value& input) {
  if (variable_of(&input)->declared || !has_maker(input)) return true;
  return input.maker->kind == Kind::kRecv || input.step->head_of != nullptr;
}

}  // namespace

ForwardPass::ForwardPass(Draft& draft, const std::vector<Variable*>& output_variables,
                         const std::vector<Variable*>& input_variables, const std::string& origin)
    : path_(draft.path),
      input_variables_(input_variables),
      wanted_(input_variables.begin(), input_variables.end()) {
  for (Body* body = &path_.body(); body != nullptr; body = body->parent) {
    if (body->role == Body::Role::kLoop) loops.insert(loops.begin(), body);
  }
  for (Variable* variable : output_variables) outputs.push_back(current(variable));
  const auto is_outdated = [&](const Value* input) {
    return input != nullptr && input != current(variable_of(input));
  };
  const auto needs_maker = [&](const Value* value) {
    return reached_.contains(value) && passes_gradient(value);
  };
  for (bool inlined = true; inlined;) {
    find(false);
    // The history of another input may then hold a later value of this one.
    if (std::ranges::any_of(inputs, is_outdated)) find(true);
    inlined = false;
    for (const Node& node : std::views::reverse(nodes)) {
      if (std::ranges::none_of(node.out, needs_maker)) continue;
      if (is_compound(*node.step)) {
        inlined |= inline_calls_within(draft, *node.step, active_within(*node.step));
      } else if (node.step->op->kind == Kind::kCall) {
        inline_call(draft, *node.step, origin);
        inlined = true;
      }
    }
  }
}

size_t ForwardPass::loops_around(const Position& position) const {
  return std::ranges::count_if(loops, [&](const Body* loop) { return loop->contains(position); });
}

bool ForwardPass::may_be_lost(const Value& value, const Step& step) const {
  Variable* variable = variable_of(&value);
  const bool moved =
      !variable->moves.empty() && variable->moves.back()->position > position_of(value);
  return moved || current(variable) != &value || loops_around(step.position) < loops.size();
}

// An input that the loop writes is a different value inside the loop than before it, even in the
// first iteration. Anything computed from it before the loop is then a constant. ReverseSweep
// handles writes that have not been emitted yet.
bool ForwardPass::is_carried(const Value& value) const {
  const Variable* variable = variable_of(&value);
  return is_open_argument(value) && wanted_.contains(variable) &&
         value.step->head_of->written.contains(variable);
}

Value* ForwardPass::resolve(ir::Value* operand) const {
  if (operand->is_literal()) return nullptr;
  auto* value = static_cast<Value*>(operand);
  while (is_open_argument(*value) && !is_carried(*value)) {
    value = variable_of(value)->values[value->version - 1];
  }
  return value;
}

Value* ForwardPass::current(Variable* variable) const { return resolve(path_.read(variable)); }

// A variable that keeps an input's old value is a constant, even to outputs that read nothing else.
bool ForwardPass::is_outdated_copy(const Op& op, const Value& source) const {
  const Variable* variable = variable_of(&source);
  const bool copies = ir::is_copy(op) || op.kind == Kind::kCheckSizes;
  if (!copies || !wanted_.contains(variable) || !variable_of(op.out[0])->declared) return false;
  for (const Value* later : std::span(variable->values).subspan(source.version + 1)) {
    if (!is_open_argument(*later)) return position_of(*later) < computed_at_;
    if (is_carried(*later)) break;
  }
  return false;
}

ForwardPass::Node ForwardPass::node_of(Step& step) const {
  Node node{&step};
  Op& op = *step.op;
  const auto add_result = [&](ir::Value* value) { node.out.push_back(static_cast<Value*>(value)); };
  if (is_compound(step)) {
    for (Value* value : step.captured) node.in.push_back(resolve(value));
    std::ranges::for_each(op.merged, add_result);
    return node;
  }
  for (ir::Value* value : op.in) node.in.push_back(resolve(value));
  ir::for_each_write(op, add_result);
  if (!node.in.empty() && node.in[0] != nullptr && is_outdated_copy(op, *node.in[0])) {
    node.in[0] = nullptr;
  }
  return node;
}

void ForwardPass::add_maker(const Value* value) {
  if (!has_maker(*value) || value->maker->stops_gradient) return;
  if (seen_.insert(value->step).second) waiting_.emplace(value->step->position, value->step);
}

void ForwardPass::find(bool through_history) {
  nodes.clear();
  waiting_.clear();
  seen_.clear();
  found_.clear();
  horizon_.reset();
  for (Values* values : {&reached_, &active_, &derived_, &sources_}) values->clear();
  for (const Value* output : outputs) {
    if (has_maker(*output)) computed_at_ = std::max(computed_at_, position_of(*output));
  }
  for (Value* output : outputs) reach(output, through_history);
  while (!waiting_.empty()) {
    if (!horizon_ && found_.size() == wanted_.size()) settle_inputs();
    if (horizon_ && waiting_.begin()->first < *horizon_) break;
    nodes.push_back(node_of(*waiting_.extract(waiting_.begin()).mapped()));
    for (Value* value : nodes.back().in) {
      if (value != nullptr) reach(value, through_history);
    }
  }
  if (!horizon_) settle_inputs();
  add_senders();
  // A block started earlier may receive what is sent later, so channels take more than one pass.
  channels_.clear();
  size_t before = 0;
  do {
    before = channels_.size();
    for (const Node& node : std::views::reverse(nodes)) activate(node);
  } while (channels_.size() != before);
}

// Steps are taken latest first, so the first value met of a variable is the latest one.
void ForwardPass::reach(Value* value, bool through_history) {
  if (!reached_.insert(value).second) return;
  const Variable* variable = variable_of(value);
  if (wanted_.contains(variable) && !found_.contains(variable)) {
    const bool is_replaced = std::ranges::any_of(loops, [&](const Body* loop) {
      return loop->written.contains(variable) && !loop->contains(position_of(*value));
    });
    found_.emplace(variable, is_replaced ? nullptr : value);
    if (!is_replaced && !through_history && ends_gradients(*value)) return;
  }
  add_maker(value);
}

void ForwardPass::settle_inputs() {
  inputs.clear();
  horizon_ = Position{path_.tick()};
  for (Variable* variable : input_variables_) {
    const auto found = found_.find(variable);
    const Value* value = inputs.emplace_back(found != found_.end() ? found->second : nullptr);
    // An input that was only sent still marks the channels that the outputs may have come from.
    if (value == nullptr) value = current(variable);
    active_.insert(value);
    if (ends_gradients(*value)) sources_.insert(value);
    horizon_ = std::min(*horizon_, position_of(*value));
  }
}

// What a channel gives depends on the inputs if anything that is sent on it does.
void ForwardPass::add_senders() {
  const size_t on_the_way = nodes.size();
  const auto add = [&](Step* step) {
    if (step->list != nullptr && seen_.insert(step).second) nodes.push_back(node_of(*step));
  };
  for (const auto& [position, step] : waiting_) seen_.erase(step);
  Variables channels;
  for (size_t i = 0; i < nodes.size(); ++i) {  // `nodes` grows meanwhile.
    for (const Value* value : std::vector(nodes[i].in)) {
      if (value == nullptr) continue;
      if (i >= on_the_way && has_maker(*value) && !value->maker->stops_gradient &&
          !sources_.contains(value) && position_of(*value) >= *horizon_) {
        add(value->step);
      }
      const Variable* variable = variable_of(value);
      if (!is_channel(variable) || !channels.insert(variable).second) continue;
      for (Step* sender : std::views::reverse(variable->senders)) {
        if (sender->position < *horizon_) break;
        add(sender);
      }
      std::ranges::for_each(variable->relays, add);
    }
  }
  if (nodes.size() == on_the_way) return;
  std::ranges::sort(
      nodes, [](const Node& a, const Node& b) { return a.step->position > b.step->position; });
}

void ForwardPass::activate(const Node& node) {
  const Op& op = *node.step->op;
  Variables active;
  bool depends = false;
  for (const Value* value : node.in) {
    if (value == nullptr) continue;
    if (is_active(value)) active.insert(variable_of(value));
    depends |= is_active(value) || channels_.contains(variable_of(value));
  }
  if (!depends || op.stops_gradient) return;
  const bool compound = is_compound(*node.step);
  size_t before = 0;
  do {
    before = active.size() + channels_.size();
    spread(op, active, channels_);
    if (!compound) break;
    for (const ir::Region& region : op.regions) {
      ir::walk(region.ops, [&](const Op& inner) { spread(inner, active, channels_); });
    }
  } while (active.size() + channels_.size() != before);
  for (const Value* value : node.out) {
    const Variable* variable = variable_of(value);
    if (compound ? !active.contains(variable) : !holds_floats(variable->type)) continue;
    derived_.insert(value);
    active_.insert(value);
  }
  if (compound) within_[node.step] = std::move(active);
}

}  // namespace sluice::building
