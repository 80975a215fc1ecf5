// A convolution repacks its weights for reading, and a constant tensor caches the packed form. This
// pass turns loop-invariant weights into such a constant, which hoisting then caches.
#include "kernels/context.h"
#include "passes/invariants.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "tensor/constant.h"

namespace sluice::passes {
namespace {

const std::shared_ptr<const Kernel>& packable_kernel() {
  static const auto kKernel = std::make_shared<const Kernel>(Kernel{
      .name = "packable",
      .args = {{"w", Role::kAny}},
      .infer = [](const InferContext& c) { return c.args; },
      .compute =
          [](KernelContext& c) {
            c.set(0, is_constant(c.arg(0)) ? c.arg(0) : as_constant(c.arg(0)));
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  return kKernel;
}

}  // namespace

void pack_weights(ir::Block& block, const Registry& kernels) {
  const Invariants invariants(block);
  rewrite(block, kernels, [&](Rewriter& rewriter, Op& op) {
    const bool is_backward = calls(&op, "conv_grad");
    if (!is_backward && !is_convolution(&op)) return;
    std::vector<Value*> in = op.in;
    Value*& weights = in[is_backward ? 2 : 1];
    if (weights->is_literal() || !has_known_sizes(*weights) || !invariants.is_fixed(weights, op)) {
      return;
    }
    weights = rewriter.insert(rewriter.call(packable_kernel(), {weights})).out[0];
    rewriter.set_operands(op, std::move(in));
  });
}

}  // namespace sluice::passes
