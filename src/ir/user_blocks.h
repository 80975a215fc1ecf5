#pragma once

#include "ir/ir.h"
#include "kernels/registry.h"

namespace sluice::ir {

// Adds a block for each of the registry's C++ blocks that the module starts or calls and does not
// define itself. Its one op is a kFunction. `registry` must outlive `sites`.
void add_user_blocks(Module& module, Sites& sites, const Registry& registry);

// The block for a C++ function, without sites.
Block block_of(const UserBlock& function);

}  // namespace sluice::ir
