// An op that may fail is never dead, since the failure is observable.
#include <algorithm>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

bool is_dead(const Op& op) {
  const auto is_wanted = [](const Value* value) { return value->uses > 0 || value->pinned; };
  if (std::ranges::any_of(op.out, is_wanted)) return false;
  return op.kind == ir::Kind::kConstant || (is_pure(op) && !may_fail(op));
}

}  // namespace

void drop_dead_code(ir::Block& block, const Registry& kernels) {
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    Rewriter(block, kernels, ops).visit([](Op& /*op*/) {});
    // Backwards, so that an op whose only reader is dead is removed too.
    for (auto op = ops.end(); op != ops.begin();) {
      if (!is_dead(*--op)) continue;
      for (Value* value : op->in) --value->uses;
      op = ops.erase(op);
    }
  });
}

}  // namespace sluice::passes
