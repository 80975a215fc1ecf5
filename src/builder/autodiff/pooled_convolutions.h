#pragma once

#include <string>
#include <vector>

#include "builder/core/draft.h"

namespace sluice::building {

// What a BackwardPass saves outlives safe points, so no pass may change it. A pooled convolution
// would save its whole result, although one byte per pooled square is enough. So before
// differentiation, this turns each such pair between the inputs and the outputs into a
// conv_max_pool.
void pool_within_convolutions(Draft& draft, const std::vector<Variable*>& outputs,
                              const std::vector<Variable*>& inputs, const std::string& origin);

}  // namespace sluice::building
