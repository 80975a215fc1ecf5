#pragma once

#include "ir/ir.h"
#include "kernels/registry.h"

namespace sluice::passes {

// A sequence goes through a convolution or a pool as an image of one row. This keeps it so through
// the ops in between, where their sizes are known, so that the passes for images apply to them.
void widen_sequences(ir::Block& block, const Registry& kernels);

}  // namespace sluice::passes
