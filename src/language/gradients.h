#pragma once

#include <span>

#include "compiler/plan.h"
#include "language/unit.h"

namespace sluice::language {

// Replaces calls of gradients() with the ops that compute them, in the unit's messages. `compiled`
// has verified those. A request that depends on another stays pending. Throws InvalidProgram.
void expand_gradients(const Compiled& compiled, std::span<const ir::Op* const> requests,
                      Unit& unit);

}  // namespace sluice::language
