#pragma once

#include "kernels/context.h"

namespace sluice {

// What the kernel `cast` gives. Neither dtype is STRING.
Tensor cast_tensor(KernelHost& host, Tensor tensor, DType to);

}  // namespace sluice
