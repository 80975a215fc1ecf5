#pragma once

#include <vector>

#include "builder/core/variables.h"

namespace sluice::building {

// Drops speculative ops whose results are unused or that subtract a variable that stays zero. Also
// makes an op write directly to the variable that its result is only copied to. `kept` are read
// from outside. It works on variables and modifies no Value, so the ops may share values with
// others.
void simplify(Ops& ops, const std::vector<ir::Port>& kept);

}  // namespace sluice::building
