#pragma once

#include <string>

#include "ir/ir.h"

namespace sluice {

// The block need not verify.
std::string pseudocode_of(const ir::Block& block, const Sites& sites);

}  // namespace sluice
