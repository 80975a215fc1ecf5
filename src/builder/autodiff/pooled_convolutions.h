#pragma once

#include <string>
#include <vector>

#include "builder/core/draft.h"

namespace sluice::building {

// What a BackwardPass saves outlives safe points, so no pass may change it. A convolution that is
// pooled would have its whole result saved, where one byte for each square is enough. So this makes
// each such pair between the inputs and the outputs a conv_max_pool, before it is differentiated.
void pool_within_convolutions(Draft& draft, const std::vector<Variable*>& outputs,
                              const std::vector<Variable*>& inputs, const std::string& origin);

}  // namespace sluice::building
