#pragma once

#include <map>
#include <unordered_set>

#include "ir/ir.h"

namespace sluice::language {

// By their numbers.
using NeededVariables = std::map<uint32_t, const ir::Variable*>;

// Returns `op`, which has regions, and the ops within it that determine `variables` after it.
// Replaces `variables` with those whose values before `op` matter. Ops that return or fail are not
// listed.
std::unordered_set<const ir::Op*> find_needed_ops(const ir::Op& op, NeededVariables& variables);

}  // namespace sluice::language
