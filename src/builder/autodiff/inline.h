#pragma once

#include <string>
#include <unordered_set>

#include "builder/core/draft.h"

namespace sluice::building {

// Replaces a call with the ops of its block. Throws InvalidProgram, at `origin`, if it cannot.
void inline_call(Draft& draft, Step& call, const std::string& origin);

// The same for the calls inside a finished op that write `active` variables, as far as it can be
// done. Returns whether there were any.
bool inline_calls_within(Draft& draft, Step& step,
                         const std::unordered_set<const Variable*>& active);

// Throws InvalidProgram, at `origin`, if the call cannot be inlined.
void refuse_call(Draft& draft, const Op& call, const std::string& origin);

}  // namespace sluice::building
