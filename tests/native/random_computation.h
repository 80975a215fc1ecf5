#pragma once

#include <cstdint>

#include "sluice/executor.h"

namespace sluice::native {

struct Computation {
  std::string text;
  Feeds feeds;
};

// Computes on scalars and small tensors of every dtype but STRING, in loops, branches and calls,
// and starts from the values at which arithmetic is most often wrong. Every variable is a result.
// Some fail in a run, for an index, a divisor or a size.
Computation random_computation(uint64_t seed);

}  // namespace sluice::native
