// Converts between a narrow dtype and the dtype that it is computed in, outside kernels.
#pragma once

#include "sluice/tensor.h"

namespace sluice {

// Converts the tensor to computed_as(dtype).
Tensor widened(Tensor tensor);

// The inverse of widened(), which rounds or wraps as the kernel `cast` does.
Tensor narrowed(const Tensor& wide, DType narrow);

}  // namespace sluice
