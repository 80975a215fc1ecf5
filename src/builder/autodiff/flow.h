// A finished loop or branch as a tree, with the variables that may have a gradient at each point.
// They are found by a liveness analysis, so each of them holds a value at that point.
#pragma once

#include <set>
#include <unordered_set>
#include <vector>

#include "builder/core/variables.h"

namespace sluice::building {

struct ByNumber {
  bool operator()(const Variable* a, const Variable* b) const { return a->number < b->number; }
};
// Ordered by number, so that builds are deterministic.
using OrderedVariables = std::set<Variable*, ByNumber>;

struct FlowStretch;

struct FlowOp {
  Ops* list;
  Ops::iterator op;
  // The rest is for a loop or a branch.
  std::vector<std::vector<FlowStretch>> regions;
  OrderedVariables used;  // The active variables that it reads or writes.
  OrderedVariables written;
  OrderedVariables live_in;  // For a loop, before each iteration.
  OrderedVariables live_out;
  bool may_jump = false;  // It is, or holds, a break or continue of a loop around it.
};

// Ops that all run if the first does: only the last may jump. A plain scope counts as its ops.
struct FlowStretch {
  bool may_jump() const { return !ops.empty() && ops.back().may_jump; }
  bool ends_in_branch_that_jumps() const { return may_jump() && !ops.back().regions.empty(); }

  std::vector<FlowOp> ops;
  OrderedVariables used;
  OrderedVariables live_in;
  OrderedVariables live_out;  // If it ends in a jump, where that leads.
  bool never_ends = false;    // It fails or returns.
};

// Whether a loop can end other than by a break.
inline bool ends_by_itself(const Op& loop) {
  return loop.kind != Kind::kWhile || !loop.in[0]->is_absent();
}

inline bool is_loop_or_branch(const Op& op) {
  return ir::is_loop(op.kind) || op.kind == Kind::kIfElse;
}

// `active` are the variables that depend on an input, and `live_out` those with a gradient after
// it.
FlowOp flow_of(Ops& list, Ops::iterator op, const std::unordered_set<const Variable*>& active,
               const OrderedVariables& live_out);

}  // namespace sluice::building
