#include "builder/core/path.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/numbering.h"

namespace sluice::building {
namespace {

bool is_plain_scope(const Op& op) { return op.kind == Kind::kScope && !ir::contains_failures(op); }

// A position before or after `position`, by the sign of `side`. `rank` orders those on one side.
Position beside(Position position, int64_t side, int64_t rank) {
  position.back() = side;
  position.insert(position.end(), {rank, 0});
  return position;
}

void walk_with(const Op& op, FunctionRef<void(const Op&)> visit) {
  visit(op);
  for (const ir::Region& region : op.regions) ir::walk(region.ops, visit);
}

}  // namespace

const Position& position_of(const Value& value) {
  static const Position kFirst;
  return value.step != nullptr ? value.step->position : kFirst;
}

void Path::begin(Block& main, Ops& ops) {
  body_ = &bodies_.emplace_back(Body{.role = Body::Role::kBlock, .block = &main, .ops = &ops});
}

Body& Path::body_at(const Position& position) const {
  Body* body = body_;
  while (body->parent != nullptr && !body->contains(position)) body = body->parent;
  return *body;
}

Value* Path::new_value(Variable* variable) {
  return &values_.emplace_back(Value{{.variable = variable, .type = variable->type}});
}

Value* Path::literal(std::string text, Tensor typed) {
  return &values_.emplace_back(Value{{.literal = std::move(text), .constant = std::move(typed)}});
}

Value* Path::initial_value(Variable* variable) {
  push(new_value(variable), nullptr);
  return variable->values.back();
}

Value* Path::read(Variable* variable) {
  if (variable->values.empty()) initial_value(variable);
  carry_into(body_, variable);
  return variable->values.back();
}

Value* Path::read_at(Variable* variable, const Position& position) {
  if (variable->values.empty()) initial_value(variable);
  carry_into(&body_at(position), variable);
  const auto is_earlier = [&](const Value* value) { return position_of(*value) < position; };
  if (is_earlier(variable->values.back())) return variable->values.back();
  const auto later = std::ranges::partition_point(variable->values, is_earlier);
  return later == variable->values.begin() ? new_value(variable) : *std::prev(later);
}

// Makes the variable an argument of the loops that have begun since it got its value.
void Path::carry_into(Body* body, Variable* variable) {
  if (body == nullptr || body->contains(position_of(*variable->values.back()))) return;
  carry_into(body->parent, variable);
  if (body->role != Body::Role::kLoop) return;
  Value* argument = new_value(variable);
  argument->maker = &body->op();
  argument->is_merge = true;
  body->op().regions[0].arguments.push_back(argument);
  push(argument, body->head);
}

void Path::push(Value* value, Step* step) {
  Variable* variable = variable_of(value);
  value->step = step;
  value->version = variable->values.size();
  variable->values.push_back(value);
  if (step != nullptr) body_at(step->position).touched.push_back(variable);
}

void Path::define(ir::Value* written, Step& step) {
  auto* value = static_cast<Value*>(written);
  value->maker = &*step.op;
  if (value->step != nullptr) {  // Its maker is being replaced.
    value->step = &step;
    return;
  }
  Variable* variable = variable_of(value);
  if (!variable->values.empty()) carry_into(&body_at(step.position), variable);
  push(value, &step);
}

Op& Path::append(Op op) {
  Ops& ops = *body_->ops;
  return add(ops, ops.insert(ops.end(), std::move(op)), {tick(), 0});
}

Op& Path::insert_before(const Step& step, Op op) {
  return add(*step.list, step.list->insert(step.op, std::move(op)),
             beside(step.position, -1, tick()));
}

Op& Path::insert_after(const Step& step, Op op) {
  return add(*step.list, step.list->insert(std::next(step.op), std::move(op)),
             beside(step.position, 1, -tick()));
}

Op& Path::prepend(Body& loop, Op op) {
  return add(*loop.ops, loop.ops->insert(loop.ops->begin(), std::move(op)),
             beside(loop.head->position, 1, -tick()));
}

void Path::replace(Step& step, Ops ops) {
  Ops& list = *std::exchange(step.list, nullptr);
  for (int64_t rank = 0; !ops.empty(); ++rank) {
    list.splice(step.op, ops, ops.begin());
    add(list, std::prev(step.op), beside(step.position, 1, rank));
  }
  list.erase(step.op);
}

Op& Path::add(Ops& list, Ops::iterator op, Position position) {
  if (!is_plain_scope(*op)) {
    complete(steps_.emplace_back(Step{&list, op, std::move(position)}));
    return *op;
  }
  Ops& inside = op->regions[0].ops;
  int64_t rank = 0;
  for (auto inner = inside.begin(); inner != inside.end(); ++inner) {
    add(inside, inner, beside(position, 1, rank++));
  }
  return *op;
}

void Path::add_written(Step& step, Variable* variable) {
  step.captured.push_back(read_at(variable, step.position));
  Value* merged = new_value(variable);
  merged->is_merge = true;
  step.op->merged.push_back(merged);
  define(merged, step);
}

void Path::renumber(Step& step) {
  number_regions(step);
  for (ir::Value* value : step.op->merged) define(value, step);
}

void Path::number_regions(Step& step) {
  const auto before = [&](ir::Variable* variable) -> ir::Value* {
    return read_at(static_cast<Variable*>(variable), step.position);
  };
  const auto make = [&](ir::Variable* variable) -> ir::Value* {
    return new_value(static_cast<Variable*>(variable));
  };
  ir::Numbering(before, make).number(*step.op);
}

void Path::complete(Step& step) {
  Op& op = *step.op;
  if (op.regions.empty()) {
    ir::for_each_read(op, [&](ir::Value*& value) {
      if (!value->is_literal()) value = read_at(variable_of(value), step.position);
    });
    ir::for_each_write(op, [&](ir::Value* value) { define(value, step); });
  } else {
    number_regions(step);
    capture(step);
    for (ir::Value* value : op.merged) define(value, step);
    if (ir::contains_failures(op)) {
      ir::for_each_write(op, [&](ir::Value* value) { define(value, step); });
    }
  }
  note_sends(step);
}

void Path::capture(Step& step) {
  std::unordered_set<const Variable*> seen;
  const auto add_if_outer = [&](Variable* variable) {
    if (variable->values.empty() || !seen.insert(variable).second) return;
    step.captured.push_back(read_at(variable, step.position));
  };
  walk_with(*step.op, [&](const Op& part) { for_each_variable_read(part, add_if_outer); });
  for (const ir::Value* value : step.op->merged) add_if_outer(variable_of(value));
}

void Path::note_sends(Step& step) {
  const auto note = [&](Variable* variable, std::vector<Step*>& steps) {
    if (!steps.empty() && steps.back() == &step) return;
    steps.push_back(&step);
    body_at(step.position).touched.push_back(variable);
  };
  std::vector<Variable*> sent_on;
  std::unordered_set<const Variable*> channels;
  walk_with(*step.op, [&](const Op& part) {
    const bool sends = part.kind == Kind::kSend;
    if (sends) sent_on.push_back(variable_of(part.in[0]));
    for_each_variable_read(part, [&](Variable* variable) {
      if (is_channel(variable)) {
        channels.insert(variable);
        if (runs_block(part)) sent_on.push_back(variable);
      } else if (sends && !part.flag && !has_go_body(*step.op)) {
        note(variable, variable->moves);
      }
    });
  });
  for (Variable* channel : sent_on) {
    note(channel, channel->senders);
    if (channels.size() > 1) note(channel, channel->relays);
  }
}

void Path::append_compound(Op op, FunctionRef<void(Step&)> fill) {
  Ops& ops = *body_->ops;
  Step& step = steps_.emplace_back(Step{&ops, ops.insert(ops.end(), std::move(op)), {tick(), 0}});
  try {
    fill(step);
  } catch (...) {
    ops.erase(step.op);
    throw;
  }
  if (!is_plain_scope(*step.op)) complete(step);
  body_->last_compound = &step;
}

void Path::move_to_end(Step& step) {
  step.list->splice(step.list->end(), *step.list, step.op);
  step.position = {tick(), 0};
}

Step* Path::last_compound() const {
  Step* step = body_->last_compound;
  const bool is_last =
      step != nullptr && step->list != nullptr && std::next(step->op) == step->list->end();
  return is_last ? step : nullptr;
}

void Path::reopen(Step& step, FunctionRef<void()> fill) {
  for (const ir::Value* merged : std::exchange(step.op->merged, {})) {
    variable_of(merged)->values.pop_back();
  }
  step.captured.clear();
  walk_with(*step.op, [&](const Op& part) {
    for_each_variable_read(part, [&](Variable* variable) {
      for (std::vector<Step*>* steps : {&variable->moves, &variable->senders, &variable->relays}) {
        if (!steps->empty() && steps->back() == &step) steps->pop_back();
      }
    });
  });
  try {
    fill();
  } catch (...) {
    complete(step);
    throw;
  }
  complete(step);
}

Body& Path::enter(Body::Role role, Step* owner, Ops& ops, Block* block, FunctionRef<void()> fill) {
  Body* const outer = body_;
  Body& body = bodies_.emplace_back(Body{.role = role,
                                         .parent = role == Body::Role::kBlock ? nullptr : outer,
                                         .block = block != nullptr ? block : outer->block,
                                         .owner = owner,
                                         .ops = &ops,
                                         .opened_at = tick()});
  if (role == Body::Role::kLoop) {
    body.head = &steps_.emplace_back(Step{owner->list, owner->op, {body.opened_at, 0}, &body});
  }
  body_ = &body;
  const auto close = [&](bool stays_on_path) {
    body.open = false;
    body_ = outer;
    if (!stays_on_path) return forget(body);
    outer->touched.insert(outer->touched.end(), body.touched.begin(), body.touched.end());
  };
  try {
    fill();
  } catch (...) {
    close(false);
    throw;
  }
  close(role == Body::Role::kScope);
  return body;
}

void Path::forget(Body& body) {
  for (Variable* variable : std::exchange(body.touched, {})) {
    std::vector<Value*>& values = variable->values;
    while (!values.empty() && body.contains(position_of(*values.back()))) values.pop_back();
    for (std::vector<Step*>* steps : {&variable->moves, &variable->senders, &variable->relays}) {
      while (!steps->empty() && body.contains(steps->back()->position)) steps->pop_back();
    }
  }
}

Ops Path::copy(const Ops& ops, FunctionRef<Variable*(Variable*)> rename) {
  std::unordered_map<const ir::Value*, Value*> copies;
  const auto replace_value = [&](ir::Value*& value) {
    if (value->is_literal()) return;
    Value*& own = copies[value];
    if (own == nullptr) own = new_value(rename(variable_of(value)));
    value = own;
  };
  Ops copied = ops;
  ir::walk(copied, [&](Op& op) {
    ir::for_each_read(op, replace_value);
    ir::for_each_write(op, replace_value);
    op.merged.clear();
    for (ir::Region& region : op.regions) region.arguments.clear();
  });
  return copied;
}

void Path::number(ir::Block& block) {
  const auto make = [&](ir::Variable* variable) -> ir::Value* {
    return new_value(static_cast<Variable*>(variable));
  };
  ir::Numbering(make, make).number(block);
}

}  // namespace sluice::building
