#include "passes/invariants.h"

#include <algorithm>

#include "passes/rewriter.h"

namespace sluice::passes {

Invariants::Invariants(const ir::Block& block) : span_depths_(block.spans + 1) {
  visit(block.ops, 0);
}

size_t Invariants::depth(const Value* value) const {
  const auto known = depths_.find(value);
  return known == depths_.end() ? 0 : known->second;
}

void Invariants::visit(const ir::Ops& ops, size_t loops) {
  for (const Op& op : ops) {
    span_depths_[op.span] = loops;
    const size_t within = loops + (is_loop(op.kind) ? 1 : 0);
    size_t own = is_pure(op) ? 0 : within;
    for (const Value* value : op.in) own = std::max(own, depth(value));
    if (own > 0) ir::for_each_write(op, [&](const Value* value) { depths_[value] = own; });
    for (const Value* value : op.merged) depths_[value] = loops;
    for (const ir::Region& region : op.regions) {
      for (const Value* value : region.arguments) depths_[value] = within;
      visit(region.ops, within);
    }
  }
}

}  // namespace sluice::passes
