// Moves an elementwise op on one tensor, such as a scaling or an activation, ahead of the reshapes
// and transposes before it. The op can then be fused with the preceding product or convolution, and
// the reshapes and transposes with the ops that follow.
#include <algorithm>
#include <unordered_map>

#include "kernels/nn/fused.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

bool only_rearranges(const Op* op) { return is_reshaping(op) || calls(op, "transpose"); }

// The index of the op's only operand that is not a scalar constant, or -1 if the op cannot move.
int liftable_operand(const Op& op) {
  if (!is_pure(op) || is_copy(op) || !op.kernel->elementwise || op.unfused || may_fail(op))
    return -1;
  const auto varies = [](const Value* value) {
    return !value->is_literal() || !value->type.is_scalar();
  };
  if (std::ranges::count_if(op.in, varies) != 1) return -1;
  const auto place = std::ranges::find_if(op.in, varies);
  const bool keeps_dtype = (*place)->type.dtype() == op.out[0]->type.dtype();
  return keeps_dtype ? static_cast<int>(place - op.in.begin()) : -1;
}

class Lifting {
 public:
  explicit Lifting(Rewriter& rewriter) : rewriter_(rewriter) {
    for (auto op = rewriter.ops().begin(); op != rewriter.ops().end(); ++op) places_[&*op] = op;
    rewriter.visit([&](const Op& op) {
      if (calls(&op, "size") || calls(&op, "shape")) ++size_reads_[op.in[0]];
    });
  }

  void visit(const Op& op) {
    const int operand = liftable_operand(op);
    if (operand < 0) return;
    Op* first = nullptr;
    for (const Value* value = op.in[operand];
         is_private(value) && only_rearranges(rewriter_.maker_of(value)); value = first->in[0]) {
      first = value->maker;
    }
    if (first == nullptr || !is_private(first->in[0]) || !can_fuse_with(first->in[0])) return;
    std::vector<Value*> in = op.in;
    in[operand] = first->in[0];
    Op lifted = rewriter_.call(op.kernel, std::move(in), op.attributes);
    lifted.parts = parts_of(op);
    Op& placed = rewriter_.insert(std::move(lifted));
    placed.hazards = first->hazards;
    ir::Ops& ops = rewriter_.ops();
    ops.splice(places_.at(first), ops, std::prev(places_.at(&op)));
    in = first->in;
    in[0] = placed.out[0];
    rewriter_.set_operands(*first, std::move(in));
    rewriter_.replace_by(op.in[operand]);
  }

 private:
  // Whether only one op reads the value's elements, so that they may be changed.
  bool is_private(const Value* value) {
    return !value->pinned && value->uses == 1 + size_reads_[value];
  }

  bool can_fuse_with(const Value* value) const {
    const Op* maker = rewriter_.maker_of(value);
    return maker != nullptr && maker->kernel != nullptr &&
           (maker->kernel->elementwise || dense::takes_epilogue(*maker->kernel));
  }

  Rewriter& rewriter_;
  std::unordered_map<const Op*, ir::Ops::iterator> places_;
  std::unordered_map<const Value*, int> size_reads_;
};

}  // namespace

void lift_elementwise(ir::Block& block, const Registry& kernels) {
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    if (std::ranges::none_of(ops, [](const Op& op) { return only_rearranges(&op); })) return;
    Rewriter rewriter(block, kernels, ops);
    Lifting lifting(rewriter);
    rewriter.visit([&](const Op& op) { lifting.visit(op); });
  });
}

}  // namespace sluice::passes
