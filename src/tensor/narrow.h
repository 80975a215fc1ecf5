// Between a narrow dtype and the one that it is computed as, outside kernels.
#pragma once

#include "sluice/tensor.h"

namespace sluice {

// The same values in computed_as() its dtype.
Tensor widened(Tensor tensor);

// The way back, which rounds or wraps as the kernel `cast` does.
Tensor narrowed(const Tensor& wide, DType narrow);

}  // namespace sluice
