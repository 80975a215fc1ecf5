#include "passes/optimize.h"

#include <array>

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
});

}  // namespace

void run_passes(ir::Block& block, const Registry& kernels, std::span<const Pass> passes) {
  mark_spans(block);
  for (const Pass pass : passes) {
    pass(block, kernels);
    drop_dead_code(block, kernels);
  }
  separate_values(block);
}

void optimize(ir::Module& module, const Registry& kernels) {
  inline_calls(module);
  for (ir::Block& block : module.blocks) run_passes(block, kernels, kPipeline);
}

}  // namespace sluice::passes
