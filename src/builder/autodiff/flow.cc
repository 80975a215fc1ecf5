#include "builder/autodiff/flow.h"

#include <algorithm>
#include <ranges>

namespace sluice::building {
namespace {

void include(OrderedVariables& all, const OrderedVariables& more) {
  all.insert(more.begin(), more.end());
}

class FlowAnalysis {
 public:
  explicit FlowAnalysis(const std::unordered_set<const Variable*>& active) : active_(active) {}

  FlowOp tree_of(Ops& list, Ops::iterator op) const {
    FlowOp node{&list, op};
    node.may_jump = op->kind == Kind::kBreak || op->kind == Kind::kContinue;
    note_variables(*op, node);
    if (!is_loop_or_branch(*op)) {
      for (const ir::Region& region : op->regions) {
        ir::walk(region.ops, [&](const Op& inner) { note_variables(inner, node); });
      }
      node.may_jump |= has_jump(*op);
      return node;
    }
    for (ir::Region& region : op->regions) {
      std::vector<FlowStretch>& stretches = node.regions.emplace_back(1);
      add_ops(region.ops, stretches);
      for (const FlowStretch& stretch : stretches) {
        include(node.used, stretch.used);
        for (const FlowOp& inner : stretch.ops) include(node.written, inner.written);
        node.may_jump |= stretch.may_jump() && !ir::is_loop(op->kind);
      }
    }
    return node;
  }

  // Turns what is live after the op into what is live before it.
  void pass(FlowOp& node, OrderedVariables& live, const FlowOp* loop) const {
    const Op& op = *node.op;
    if (ir::is_loop(op.kind)) return pass_loop(node, live);
    if (op.kind == Kind::kIfElse) {
      node.live_out = live;
      for (std::vector<FlowStretch>& region : node.regions) {
        include(node.live_in, pass_all(region, node.live_out, loop));
      }
      live = node.live_in;
    } else if (!op.regions.empty()) {
      if (node.may_jump) include(live, loop->live_in), include(live, loop->live_out);
    } else {
      bool passes = false;
      for_each_variable_written(op,
                                [&](Variable* variable) { passes |= live.erase(variable) > 0; });
      if (!passes || op.stops_gradient || op.text == "stop_gradient") return;
      for_each_variable_read(op, [&](Variable* variable) {
        if (active_.contains(variable)) live.insert(variable);
      });
    }
  }

 private:
  // For a select or a scope that contains failures.
  static bool has_jump(const Op& op) {
    if (op.kind == Kind::kBreak || op.kind == Kind::kContinue) return true;
    return !ir::is_loop(op.kind) && std::ranges::any_of(op.regions, [](const ir::Region& region) {
      return std::ranges::any_of(region.ops, has_jump);
    });
  }

  void note_variables(const Op& op, FlowOp& node) const {
    for_each_variable_read(op, [&](Variable* variable) {
      if (active_.contains(variable)) node.used.insert(variable);
    });
    for_each_variable_written(op, [&](Variable* variable) {
      node.written.insert(variable);
      if (active_.contains(variable)) node.used.insert(variable);
    });
  }

  // Returns false once the rest cannot be reached.
  bool add_ops(Ops& ops, std::vector<FlowStretch>& stretches) const {
    for (auto op = ops.begin(); op != ops.end(); ++op) {
      if (op->kind == Kind::kScope && !ir::contains_failures(*op)) {
        if (!add_ops(op->regions[0].ops, stretches)) return false;
        continue;
      }
      if (stretches.back().may_jump()) stretches.emplace_back();
      FlowStretch& stretch = stretches.back();
      include(stretch.used, stretch.ops.emplace_back(tree_of(ops, op)).used);
      if (!ir::has_trait(op->kind, ir::kEndsPath)) continue;
      stretch.never_ends = !stretch.may_jump();
      return false;
    }
    return true;
  }

  OrderedVariables pass_all(std::vector<FlowStretch>& region, OrderedVariables live,
                            const FlowOp* loop) const {
    for (FlowStretch& stretch : std::views::reverse(region)) {
      const Kind last = stretch.ops.empty() ? Kind::kKernel : stretch.ops.back().op->kind;
      if (last == Kind::kBreak) live = loop->live_out;
      if (last == Kind::kContinue) live = loop->live_in;
      if (stretch.never_ends) live.clear();
      stretch.live_out = live;
      for (FlowOp& node : std::views::reverse(stretch.ops)) pass(node, live, loop);
      stretch.live_in = live;
    }
    return live;
  }

  void pass_loop(FlowOp& loop, OrderedVariables& live) const {
    loop.live_out = live;
    if (ends_by_itself(*loop.op)) include(loop.live_in, live);
    for (size_t before = SIZE_MAX; before != loop.live_in.size();) {
      before = loop.live_in.size();
      live = pass_all(loop.regions[0], loop.live_in, &loop);
      for_each_variable_written(*loop.op, [&](Variable* variable) { live.erase(variable); });
      include(loop.live_in, live);
    }
    live = loop.live_in;
  }

  const std::unordered_set<const Variable*>& active_;
};

}  // namespace

FlowOp flow_of(Ops& list, Ops::iterator op, const std::unordered_set<const Variable*>& active,
               const OrderedVariables& live_out) {
  const FlowAnalysis analysis(active);
  FlowOp root = analysis.tree_of(list, op);
  OrderedVariables live = live_out;
  // A jump out of the op itself leads past the point where the gradient is taken.
  const FlowOp outer_loop{};
  analysis.pass(root, live, &outer_loop);
  return root;
}

}  // namespace sluice::building
