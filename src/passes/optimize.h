#pragma once

#include <span>

#include "passes/passes.h"

namespace sluice::passes {

// Runs all the passes on a verified program.
void optimize(ir::Module& module, const Registry& kernels);

// Runs these on a block, dropping dead code before and after each, and leaves it ready to be
// lowered.
void run_passes(ir::Block& block, const Registry& kernels, std::span<const Pass> passes);

}  // namespace sluice::passes
