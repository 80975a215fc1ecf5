#pragma once

#include "kernels/context.h"

namespace sluice::dense {

// Takes an argument, and gives its softmax along the axis or the logarithm of that.
Tensor softmax_of_arg(KernelContext& context, int arg, int64_t axis, bool log);

}  // namespace sluice::dense
