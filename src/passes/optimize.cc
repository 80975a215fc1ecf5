#include "passes/optimize.h"

#include <array>

#include "passes/guards.h"
#include "passes/spans.h"

namespace sluice::passes {
namespace {

constexpr auto kPipeline = std::to_array<Pass>({
    fold_constants,
    simplify,
    match_shapes,
    share_common_subexpressions,
    fold_into_weights,
    fuse_convolutions,
    choose_layouts,
    fold_constants,
    simplify,
    pack_weights,
    hoist_invariants,
    fuse_products,
    fuse_elementwise,
});

}  // namespace

void run_passes(ir::Block& block, const Registry& kernels, std::span<const Pass> passes) {
  Guards guards(block);
  mark_spans(block);
  drop_dead_code(block, kernels);
  for (const Pass pass : passes) {
    const uint64_t edits = block.edits;
    pass(block, kernels);
    if (block.edits != edits) drop_dead_code(block, kernels);
  }
  separate_values(block);
  guards.put_back();
}

void optimize(ir::Module& module, const Registry& kernels) {
  inline_calls(module);
  for (ir::Block& block : module.blocks) run_passes(block, kernels, kPipeline);
}

}  // namespace sluice::passes
