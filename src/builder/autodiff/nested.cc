// An iteration that jumps skips the stretches after the jump, so the backward pass of each stretch
// but the first is conditional on whether the stretch ran. Until the backward pass reaches the
// jump, the adjoints belong either to the jump's target or to the op after the jump. A variable
// with a gradient at only one of the two holds a placeholder for the other, which keep_only() drops
// once the point is known.
#include "builder/autodiff/nested.h"

#include <algorithm>
#include <ranges>

#include "builder/autodiff/inline.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice::building {
namespace {

// A list's sizes stay open, since checking them in each iteration would take linear time.
Type type_of_sum(const Type& type) {
  if (type.is_tensor()) return type;
  const Type& item = type.elements()[0];
  return Type::list({item.dtype(), Shape(std::vector<int64_t>(item.shape().rank(), -1))});
}

}  // namespace

NestedSweep::NestedSweep(Draft& draft, const ForwardPass& forward, Step& root, Origin origin,
                         std::string place)
    : Sweep(draft, origin, std::move(place)),
      forward_(forward),
      active_(forward.active_within(root)),
      root_(root),
      flow_{},
      tape_(draft, root, origin) {}

Adjoints NestedSweep::run(Adjoints after) {
  adjoints_ = std::move(after);
  OrderedVariables live;
  for (const auto& [variable, adjoint] : adjoints_) live.insert(variable);
  flow_ = flow_of(*root_.list, root_.op, active_, live);
  reverse(flow_);
  tape_.finish();
  draft_.path.renumber(root_);
  return std::move(adjoints_);
}

Var NestedSweep::value_at(const Place& place, Variable* variable) {
  return flow_.written.contains(variable) ? tape_.value_at(place, variable) : tape_.outer(variable);
}

Place NestedSweep::end_of_stretch() const {
  const FlowOp& last = stretch_->ops.back();
  return (last.may_jump ? Place::before : Place::after)(*last.list, last.op);
}

Var NestedSweep::saved(const Value& value, const Op& op, bool is_result) {
  // A float constant is not re-emitted, since it may be the input of a second derivative.
  if (value.constant.has_value() && !is_float(value.constant.dtype())) {
    return draft_.wrap(draft_.emit_constant(value.constant, origin_));
  }
  Variable*& taken = taken_[&value];
  if (taken == nullptr) {
    const FlowOp& node = *stretch_ops_.at(&op);
    const Place place = (is_result ? Place::after : Place::before)(*node.list, node.op);
    Variable* variable = variable_of(&value);
    taken = variable_of(flow_.written.contains(variable)
                            ? tape_.value_at(place, variable, end_of_stretch())
                            : tape_.outer(variable));
  }
  return draft_.wrap(taken);
}

Var NestedSweep::computed(std::string_view kernel, std::vector<ir::Value*> in,
                          const Attributes& attributes, bool after) {
  const FlowOp& node = *stretch_ops_.at(&op());
  return tape_.computed_at((after ? Place::after : Place::before)(*node.list, node.op), kernel,
                           std::move(in), attributes);
}

// Recomputing a weight's transpose lets the optimizer see that it is loop-invariant.
bool NestedSweep::recomputes(const Value& value) const {
  const Op& maker = *value.maker;
  return stretch_ops_.contains(&maker) &&
         (Sweep::recomputes(value) || (maker.text == "transpose" && !maker.in[0]->is_literal() &&
                                       !flow_.written.contains(variable_of(maker.in[0]))));
}

void NestedSweep::reverse(const std::vector<FlowStretch>& stretches, Ops& region) {
  for (const FlowStretch& stretch : stretches | std::views::drop(1) | std::views::reverse) {
    if (stretch.never_ends) continue;
    OrderedVariables merged = changed_by(stretch.used, stretch.may_jump());
    std::erase_if(merged, [&](Variable* variable) {
      return !stretch.live_in.contains(variable) && !adjoints_.contains(variable);
    });
    if (merged.empty()) continue;
    const Place start = Place::before(*stretch.ops[0].list, stretch.ops[0].op);
    const auto ran = [&] { reverse(stretch); };
    const auto skipped = [] {};
    choose(tape_.came_to(start, region), merged, {Way{ran, &start, &stretch.live_in}, {skipped}});
  }
  if (!stretches[0].never_ends) reverse(stretches[0]);
}

void NestedSweep::reverse(const FlowStretch& stretch) {
  if (!stretch.ends_in_branch_that_jumps()) keep_only(stretch.live_out);
  const FlowStretch* outer = std::exchange(stretch_, &stretch);
  auto outer_ops = std::exchange(stretch_ops_, {});
  auto outer_taken = taken_;
  auto outer_recomputed = recomputed_;
  for (const FlowOp& node : stretch.ops) stretch_ops_.emplace(&*node.op, &node);
  for (const FlowOp& node : std::views::reverse(stretch.ops)) reverse(node);
  stretch_ = outer;
  stretch_ops_ = std::move(outer_ops);
  taken_ = std::move(outer_taken);
  recomputed_ = std::move(outer_recomputed);
}

void NestedSweep::reverse(const FlowOp& node) {
  const auto has_adjoint = [&](Variable* variable) { return adjoints_.contains(variable); };
  const bool jumps_in_loop = node.may_jump && !loops_.empty();
  if (!jumps_in_loop && std::ranges::none_of(node.written, has_adjoint)) return;
  const GradientScope scope(draft_, node.op->origin);
  if (node.op->regions.empty()) return reverse_simple(node);
  if (node.op->kind == Kind::kIfElse) return reverse_branch(node);
  if (ir::is_loop(node.op->kind)) return reverse_loop(node);
  reverse_opaque(node);
}

Adjoint NestedSweep::with_known_sizes(Adjoint adjoint, const Type& type) {
  if (adjoint.sum == nullptr || !type.is_tensor() || widen(adjoint.sum->type, type) == type) {
    return adjoint;
  }
  Variable* checked = draft_.make_variable(type, "checked");
  draft_.store(checked, draft_.wrap(adjoint.sum), origin_);
  adjoint.sum = checked;
  return adjoint;
}

void NestedSweep::reverse_simple(const FlowOp& node) {
  const Op& op = *node.op;
  Visit visit{&op};
  ir::for_each_write(op, [&](ir::Value* value) {
    visit.out.push_back(static_cast<Value*>(value));
    const auto found = adjoints_.extract(variable_of(value));
    visit.gradients.push_back(found ? with_known_sizes(found.mapped(), found.key()->type)
                                    : Adjoint());
  });
  bool depends = false;
  for (ir::Value* value : op.in) {
    visit.in.push_back(value->is_literal() ? nullptr : static_cast<Value*>(value));
    depends |= active_.contains(variable_of(value)) || forward_.carries_active(variable_of(value));
  }
  if (!depends || op.stops_gradient) return;
  if (op.kind == Kind::kCall) refuse_call(draft_, op, place_);

  for (OpenLoop& loop : loops_) {
    const std::optional<WeightedProduct> product = as_weighted_product(op, [&](Variable* weight) {
      return active_.contains(weight) && !loop.forward->written.contains(weight);
    });
    if (!product || visit.gradients[0].sum == nullptr) continue;
    // A transpose from before the loop may be that of an older value of the weight.
    Variable* factor = variable_of(op.in[product->weight_arg]);
    if (factor != product->weight && !loop.forward->written.contains(factor)) continue;
    std::vector<bool> is_wanted(op.in.size(), true);
    is_wanted[product->weight_arg] = false;
    Variable* reached_if = visit.gradients[0].reached_if;
    differentiate(std::move(visit), std::move(is_wanted));
    const bool has_relu = op.checked.has("activation") && op.checked.text("activation") == "relu";
    const Var gradient = has_relu ? apply("relu_grad", {grad(0), result(0)}) : grad(0);
    return loop.products.emplace_back(draft_, *loop.backward, *product, origin_)
        .add_turn(arg(1 - product->weight_arg), gradient, reached_if);
  }
  differentiate(std::move(visit));
}

// A select, a scope that contains failures or a go body is allowed if no gradient passes through
// it.
void NestedSweep::reverse_opaque(const FlowOp& node) {
  if (has_go_body(*node.op)) return;
  const auto has_adjoint = [&](Variable* variable) { return adjoints_.contains(variable); };
  if (node.may_jump || std::ranges::any_of(node.written, has_adjoint)) refuse_passing(*node.op);
}

OrderedVariables NestedSweep::changed_by(const OrderedVariables& used, bool may_jump) const {
  OrderedVariables changed = used;
  if (!may_jump || loops_.empty()) return changed;
  for (Variable* variable : loops_.back().forward->written) {
    if (active_.contains(variable)) changed.insert(variable);
  }
  return changed;
}

// What the loop does not write is never a placeholder.
void NestedSweep::keep_only(const OrderedVariables& live) {
  if (loops_.empty()) return;
  std::erase_if(adjoints_, [&](const auto& entry) {
    return !live.contains(entry.first) && loops_.back().forward->written.contains(entry.first);
  });
}

Adjoints NestedSweep::new_adjoints(const OrderedVariables& variables) {
  Adjoints made;
  for (Variable* variable : variables) {
    Variable* sum = draft_.make_variable(type_of_sum(variable->type), variable->hint);
    made[variable] = {sum, true, draft_.make_variable(DType::kBool, "reached")};
  }
  return made;
}

void NestedSweep::store_adjoints(const Adjoints& to,
                                 FunctionRef<std::optional<Place>(Variable*)> place_of) {
  const auto zeros_for = [&](Variable* variable) {
    const std::optional<Place> place = place_of(variable);
    if (!place) return placeholder(variable->type);
    return zeros(variable->type, [&](std::string_view kernel, const Attributes& attributes) {
      return tape_.computed_at(*place, kernel, {draft_.path.new_value(variable)}, attributes);
    });
  };
  // One adjoint's new value may be another's old value, so read all before writing any.
  std::vector<std::pair<Variable*, Variable*>> writes;
  const auto prepare = [&](Variable* target, const Operand& value) {
    if (variable_of(value.var()) == target) return;
    draft_.store(writes.emplace_back(target, draft_.make_variable(target->type, "next")).second,
                 value, origin_);
  };
  for (const auto& [variable, target] : to) {
    const auto found = adjoints_.find(variable);
    const Adjoint own = found != adjoints_.end() ? found->second : Adjoint();
    prepare(target.sum, own.sum != nullptr ? draft_.wrap(own.sum) : zeros_for(variable));
    prepare(target.reached_if,
            own.reached_if != nullptr ? Operand(draft_.wrap(own.reached_if)) : own.is_reached);
  }
  for (const auto& [target, next] : writes) draft_.store(target, draft_.wrap(next), origin_);
}

void NestedSweep::choose(const Var& condition, const OrderedVariables& merged,
                         const std::array<Way, 2>& ways) {
  const Adjoints before = adjoints_;
  const Adjoints after = new_adjoints(merged);
  OrderedVariables changed, uncertain;
  const auto follow = [&](const Way& way) {
    way.reverse();
    for (Variable* variable : merged) {
      const Adjoint& own = adjoints_[variable];
      if (own != (before.contains(variable) ? before.at(variable) : Adjoint())) {
        changed.insert(variable);
      }
      if (!own.is_reached || own.reached_if != nullptr) uncertain.insert(variable);
    }
    store_adjoints(after, [&](Variable* variable) {
      const bool is_live = way.live != nullptr && way.live->contains(variable);
      return is_live ? std::optional(*way.start) : std::nullopt;
    });
    adjoints_ = before;
  };
  Op branch{.kind = Kind::kIfElse,
            .origin = draft_.place(origin_),
            .in = {draft_.input(condition, origin_)},
            .speculative = true};
  draft_.emit_compound(std::move(branch), 2, [&](Step& step) {
    tape_.play_in(step);
    for (const size_t i : {0, 1}) {
      draft_.enter(Body::Role::kBranch, step, i, [&] { follow(ways[i]); });
    }
  });
  for (Variable* variable : changed) {
    Adjoint& own = adjoints_[variable] = after.at(variable);
    if (!uncertain.contains(variable)) own.reached_if = nullptr;
  }
}

void NestedSweep::reverse_branch(const FlowOp& node) {
  OrderedVariables merged = changed_by(node.used, node.may_jump);
  std::erase_if(merged, [&](Variable* variable) { return !node.live_in.contains(variable); });
  Op& op = *node.op;
  const Var condition = op.in[0]->is_literal()
                            ? draft_.wrap(draft_.emit_constant(op.in[0]->constant, origin_))
                            : value_at(Place::before(*node.list, node.op), variable_of(op.in[0]));
  const auto then = [&] { reverse(node.regions[0], op.regions[0].ops); };
  const auto otherwise = [&] { reverse(node.regions[1], op.regions[1].ops); };
  const std::array starts{Place::start_of(op.regions[0].ops), Place::start_of(op.regions[1].ops)};
  choose(condition, merged,
         {Way{then, &starts[0], &node.live_in}, {otherwise, &starts[1], &node.live_in}});
  for (Variable* variable : node.written) {
    if (!node.live_in.contains(variable)) adjoints_.erase(variable);
  }
  keep_only(node.live_in);
}

void NestedSweep::reverse_loop(const FlowOp& node) {
  OrderedVariables variables = node.used;
  std::erase_if(variables, [&](Variable* variable) {
    return !node.live_in.contains(variable) && !node.live_out.contains(variable);
  });
  const Adjoints before = adjoints_;
  const Adjoints carried = new_adjoints(variables);
  store_adjoints(carried, [&](Variable* variable) -> std::optional<Place> {
    if (!node.written.contains(variable)) return Place::before(*node.list, node.op);
    if (!ends_by_itself(*node.op) && !node.live_out.contains(variable)) return std::nullopt;
    return Place::after(*node.list, node.op);
  });
  Op loop{.kind = Kind::kFor,
          .origin = draft_.place(origin_),
          .in = {draft_.input(tape_.turns_of(*node.list, node.op), origin_)},
          .speculative = true};
  draft_.emit_compound(std::move(loop), 1, [&](Step& step) {
    tape_.play_in(step);
    draft_.enter(Body::Role::kLoop, step, 0, [&] { reverse_turn(node, carried, step); });
  });
  const Adjoints turn = std::exchange(adjoints_, before);
  for (const auto& [variable, adjoint] : carried) {
    const bool is_written = node.written.contains(variable);
    if (!is_written && turn.contains(variable) && turn.at(variable) == adjoint) continue;
    Adjoint& own = adjoints_[variable];
    const bool stays_certain = !is_written && own.is_reached && own.reached_if == nullptr;
    own = {adjoint.sum, true, stays_certain ? nullptr : adjoint.reached_if};
  }
  for (Variable* variable : node.written) {
    if (!node.live_in.contains(variable)) adjoints_.erase(variable);
  }
  add_products(node);
  loops_.pop_back();
}

void NestedSweep::reverse_turn(const FlowOp& node, const Adjoints& carried, const Step& backward) {
  loops_.push_back({&node, &backward});
  for (const auto& [variable, adjoint] : carried) adjoints_[variable] = adjoint;
  Ops& body = node.op->regions[0].ops;
  reverse(node.regions[0], body);
  for (const ir::Value* received : node.op->out) {
    if (adjoints_.erase(variable_of(received)) > 0 &&
        forward_.carries_active(variable_of(node.op->in[0]))) {
      refuse_passing(*node.op);
    }
  }
  store_adjoints(carried, [&](Variable* variable) {
    return node.live_in.contains(variable) ? std::optional(Place::start_of(body)) : std::nullopt;
  });
}

void NestedSweep::add_products(const FlowOp& node) {
  for (LoopProduct& product : loops_.back().products) {
    const Var weight = value_at(Place::before(*node.list, node.op), product.weight());
    add(adjoints_[product.weight()],
        {variable_of(product.gradient_of(weight)), true, product.reached()});
  }
}

}  // namespace sluice::building
