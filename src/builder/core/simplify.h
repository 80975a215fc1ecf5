#pragma once

#include <vector>

#include "builder/core/variables.h"

namespace sluice::building {

// Drops speculative ops whose results are unused or that subtract what stays zero, and lets an op
// write straight to the variable that its result is only copied to. `kept` are read from outside.
// It goes by variables, and changes no value, so the ops may share theirs with others.
void simplify(Ops& ops, const std::vector<ir::Port>& kept);

}  // namespace sluice::building
