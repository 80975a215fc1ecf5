// Exporters expand hard_swish in one of two ways. As a single op it takes one pass over each tile,
// and can be fused into a convolution.
#include <cmath>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

// The ops before the product, if `gate` is hard_sigmoid(x) with hard_swish's slope.
std::vector<Op*> as_hard_sigmoid(const Rewriter& rewriter, const Value* x, const Value* gate) {
  Op* sigmoid = rewriter.absorbable(gate);
  if (!calls(sigmoid, "hard_sigmoid") || sigmoid->in[0] != x) return {};
  const bool fits = std::abs(6 * sigmoid->checked.real("alpha") - 1) < 1e-5 &&
                    sigmoid->checked.real("beta") == 0.5;
  return fits ? std::vector{sigmoid} : std::vector<Op*>();
}

// Likewise if it is clip(x + 3, 0, 6).
std::vector<Op*> as_clip(const Rewriter& rewriter, const Value* x, const Value* gate) {
  Op* clip = rewriter.absorbable(gate);
  if (!calls(clip, "clip") || !is_scalar_of(*clip->in[1], 0) || !is_scalar_of(*clip->in[2], 6))
    return {};
  Op* add = rewriter.absorbable(clip->in[0]);
  if (!calls(add, "add") || add->in[0] != x || !is_scalar_of(*add->in[1], 3)) return {};
  return {add, clip};
}

void name_hard_swish(Rewriter& rewriter, Op& op) {
  const bool takes_a_sixth = (calls(&op, "div") && is_scalar_of(*op.in[1], 6)) ||
                             (calls(&op, "mul") && is_scalar_of(*op.in[1], 1.F / 6));
  Op* product = takes_a_sixth ? rewriter.absorbable(op.in[0]) : &op;
  if (!calls(product, "mul") || op.out[0]->type.dtype() != DType::kFloat32) return;
  for (const int side : {0, 1}) {
    Value *x = product->in[side], *gate = product->in[1 - side];
    std::vector<Op*> members = (takes_a_sixth ? as_clip : as_hard_sigmoid)(rewriter, x, gate);
    if (members.empty()) continue;
    if (takes_a_sixth) members.push_back(product);
    members.push_back(&op);
    rewriter.fuse(members, rewriter.call("hard_swish", {x}), op.out).unfused = nullptr;
    return;
  }
}

}  // namespace

void name_activations(ir::Block& block, const Registry& kernels) {
  bool has_gates = false;
  ir::walk(block.ops, [&](const Op& op) {
    has_gates = has_gates || calls(&op, "clip") || calls(&op, "hard_sigmoid");
  });
  if (!has_gates) return;
  rewrite(block, kernels, [](Rewriter& rewriter, Op& op) { name_hard_swish(rewriter, op); });
}

}  // namespace sluice::passes
