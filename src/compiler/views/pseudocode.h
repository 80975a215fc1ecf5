#pragma once

#include <string>

#include "ir/ir.h"

namespace sluice {

// Of a block that has been through the passes.
std::string pseudocode_of(const ir::Block& block, const Sites& sites);

}  // namespace sluice
