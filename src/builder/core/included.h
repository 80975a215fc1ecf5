#pragma once

#include "builder/core/draft.h"

namespace sluice::building {

// The draft's block of this name, or else its C++ block, which is then added. Null if it has
// neither.
const Block* block_to_run(Draft& draft, std::string_view name);

// Gives an included block typed ops over the builder's own variables, so that they can be copied
// and changed. Returns false unless they only compute, print, loop, branch and call.
bool adopt_included_ops(Draft& draft, Block& block);

}  // namespace sluice::building
