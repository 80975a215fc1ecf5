#pragma once

#include "kernels/context.h"
#include "kernels/math/element_loop.h"

namespace sluice {

// There is no loop for STRING, which is only ever cast to STRING.
ElementLoop cast_loop(DType from, DType to);

// What the kernel `cast` gives. Neither dtype is STRING.
Tensor cast_tensor(KernelHost& host, Tensor tensor, DType to);

}  // namespace sluice
