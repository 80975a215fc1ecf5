// The backward pass of a finished loop or branch, with all that is nested in it: a loop with as
// many iterations, or a branch on the same condition. Adjoints here are keyed by variable rather
// than by value, since a variable has its own gradient wherever paths meet.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "builder/autodiff/flow.h"
#include "builder/autodiff/forward_pass.h"
#include "builder/autodiff/loop_products.h"
#include "builder/autodiff/sweep.h"
#include "builder/autodiff/tape.h"

namespace sluice::building {

using Adjoints = std::map<Variable*, Adjoint, ByNumber>;

class NestedSweep final : private Sweep {
 public:
  NestedSweep(Draft& draft, const ForwardPass& forward, Step& root, Origin origin,
              std::string place);

  // From the adjoints after the root, gives those before it.
  Adjoints run(Adjoints after);

 private:
  struct OpenLoop {
    const FlowOp* forward;
    const Step* backward;
    std::vector<LoopProduct> products;
  };
  // One of the two ways through a branch of the backward pass.
  struct Way {
    FunctionRef<void()> reverse;
    // Where it ends up in the forward pass, and what may have a gradient there. Null for a way that
    // leads through no op.
    const Place* start = nullptr;
    const OrderedVariables* live = nullptr;
  };

  bool is_active(const Value* value) const override { return active_.contains(variable_of(value)); }
  Adjoint& adjoint_of(const Value& value) override { return adjoints_[variable_of(&value)]; }
  Var saved(const Value& value, const Op& op, bool is_result) override;
  Var computed(std::string_view kernel, std::vector<ir::Value*> in, const Attributes& attributes,
               bool after) override;
  bool recomputes(const Value& value) const override;

  void reverse(const std::vector<FlowStretch>& stretches, Ops& region);
  void reverse(const FlowStretch& stretch);
  void reverse(const FlowOp& node);
  void reverse_simple(const FlowOp& node);
  void reverse_opaque(const FlowOp& node);
  void reverse_branch(const FlowOp& node);
  void reverse_loop(const FlowOp& node);
  void reverse_turn(const FlowOp& node, const Adjoints& carried, const Step& backward);
  void add_products(const FlowOp& node);
  void choose(const Var& condition, const OrderedVariables& merged, const std::array<Way, 2>& ways);

  OrderedVariables changed_by(const OrderedVariables& used, bool may_jump) const;
  void keep_only(const OrderedVariables& live);
  Adjoints new_adjoints(const OrderedVariables& variables);
  // Writes each variable's adjoint to its entry in `to`. An adjoint without a sum becomes zeros of
  // the variable's shape at `place_of`, or a placeholder if that gives no place.
  void store_adjoints(const Adjoints& to, FunctionRef<std::optional<Place>(Variable*)> place_of);
  Place end_of_stretch() const;
  Var value_at(const Place& place, Variable* variable);
  Adjoint with_known_sizes(Adjoint adjoint, const Type& type);

  const ForwardPass& forward_;
  const ForwardPass::Variables& active_;
  Step& root_;
  FlowOp flow_;
  Tape tape_;
  Adjoints adjoints_;
  std::vector<OpenLoop> loops_;  // Outermost first.
  // The stretch that is being reversed, its ops, and what it and those around it have taken.
  const FlowStretch* stretch_ = nullptr;
  std::unordered_map<const Op*, const FlowOp*> stretch_ops_;
  std::unordered_map<const Value*, Variable*> taken_;
};

}  // namespace sluice::building
