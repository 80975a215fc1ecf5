#pragma once

#include <map>
#include <unordered_set>

#include "ir/ir.h"

namespace sluice::language {

// By their numbers.
using NeededVariables = std::map<uint32_t, const ir::Variable*>;

// The op, which has regions, and those within it that decide what `variables` hold after it. These
// become the variables whose values before it matter. Ops that leave it for good are not listed.
std::unordered_set<const ir::Op*> find_needed_ops(const ir::Op& op, NeededVariables& variables);

}  // namespace sluice::language
