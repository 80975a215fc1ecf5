#pragma once

#include <string>

#include "builder/core/draft.h"

namespace sluice::building {

// Replaces a call with the ops of its block. Throws InvalidProgram, at `origin`, if it cannot.
void inline_call(Draft& draft, Step& call, const std::string& origin);

}  // namespace sluice::building
