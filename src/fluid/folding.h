// Takes the ops that follow a convolution into it.
#pragma once

#include "fluid/translation.h"

namespace sluice::fluid {

struct Folded {
  // The weights, and perhaps the bias.
  std::vector<Operand> operands;
  // The kernel's attribute, or empty.
  std::string activation;
  // The value that the convolution now gives.
  const Edge* output;
};

// For the current op. Batch norms and other arithmetic with a number for each channel go into the
// weights and the bias, and then an activation into the kernel, for as long as each result has no
// other reader.
Folded fold_followers(Translation& t, bool is_transposed);

}  // namespace sluice::fluid
