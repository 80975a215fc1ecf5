#include "passes/optimize.h"

#include <algorithm>
#include <array>

#include "passes/spans.h"

namespace sluice::passes {
namespace {

constexpr auto kPipeline = std::to_array<Pass>({
    fold_constants,    simplify,         match_shapes,      share_common_subexpressions,
    fuse_images,       name_activations, lift_elementwise,  name_shuffles,
    fuse_attention,    batch_products,   fold_into_weights, widen_sequences,
    fuse_convolutions, choose_layouts,   fold_constants,    simplify,
    fuse_norms,        pack_weights,     join_indices,      hoist_invariants,
    fuse_products,     fuse_elementwise,
});

// The other passes only affect tensors.
constexpr auto kPipelineForScalars = std::to_array<Pass>({
    fold_constants,
    simplify,
    share_common_subexpressions,
});

}  // namespace

void run_passes(ir::Block& block, const Registry& kernels, std::span<const Pass> passes) {
  mark_spans(block);
  drop_dead_code(block, kernels);
  for (const Pass pass : passes) {
    const uint64_t edits = block.edits;
    pass(block, kernels);
    if (block.edits != edits) drop_dead_code(block, kernels);
  }
  separate_values(block);
}

void optimize(ir::Module& module, const Registry& kernels) {
  inline_calls(module);
  for (ir::Block& block : module.blocks) {
    bool computes = false;
    ir::walk(block.ops, [&](const ir::Op& op) { computes |= op.kind == ir::Kind::kKernel; });
    if (!computes) continue;
    const bool has_tensors = std::ranges::any_of(
        block.values, [](const ir::Value& value) { return value.type.shape().rank() > 0; });
    run_passes(block, kernels,
               has_tensors ? std::span<const Pass>(kPipeline) : kPipelineForScalars);
  }
}

}  // namespace sluice::passes
