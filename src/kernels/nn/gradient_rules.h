// Gradient rules for convolutions and batch norm, and for their gradient kernels.
#pragma once

#include <string>

#include "kernels/kernel.h"

namespace sluice::dense {

// `kernel` is conv, conv_max_pool or conv_transpose.
void differentiate_convolution(Gradient& b, const std::string& kernel);
// Differentiates the gradient kernel of `kernel`.
void differentiate_convolution_grad(Gradient& b, const std::string& kernel);

void differentiate_batch_norm_grad(Gradient& b);

}  // namespace sluice::dense
