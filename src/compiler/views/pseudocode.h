#pragma once

#include <string>

#include "ir/ir.h"

namespace sluice {

// The text of a block that has been through the passes.
std::string pseudocode_of(const ir::Block& block, const Sites& sites);

// As a .sl file. Throws InvalidProgram if an op or a type is malformed.
std::string source_text_of(const Program& program);

}  // namespace sluice
