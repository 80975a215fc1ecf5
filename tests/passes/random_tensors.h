#pragma once

#include <cstdint>

#include "sluice/program.h"

namespace sluice::passes {

// Both need no feed, give tensors, and print only integers.

// Assigns a few variables over and over, in branches, loops and calls, and between safe points.
// Some fail in a run: for sizes that do not fit, or a division by zero.
Program random_tensor_program(uint64_t seed);

// A convolutional network with branches, and for most seeds its gradients.
Program random_network(uint64_t seed);

}  // namespace sluice::passes
