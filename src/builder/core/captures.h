// What a go body takes from around it.
#pragma once

#include <vector>

#include "builder/core/path.h"

namespace sluice::building {

// The variables from outside `body` that its ops read, in the order of their first use.
std::vector<Variable*> captures(const Ops& ops, const Body& body);

// Throws InvalidProgram if a variable is read after a go body has written to its own copy of it.
void refuse_lost_writes(const Ops& ops);

}  // namespace sluice::building
