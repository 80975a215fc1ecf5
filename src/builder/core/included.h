#pragma once

#include "builder/core/draft.h"

namespace sluice::building {

// Gives an included block typed ops over the builder's own variables, so that they can be copied
// and changed. Returns false unless they are all constants, kernels, calls and prints.
bool adopt_included_ops(Draft& draft, Block& block);

}  // namespace sluice::building
