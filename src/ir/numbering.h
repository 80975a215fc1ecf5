#pragma once

#include "ir/ir.h"

namespace sluice::ir {

// Puts a block into SSA form. Before, each write must have a value of its own, but a read may name
// any value of its variable. Afterwards it names the one that reaches it, and the merges are made.
void number_values(Block& block);

}  // namespace sluice::ir
