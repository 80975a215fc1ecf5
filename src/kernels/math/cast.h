#pragma once

#include "kernels/context.h"
#include "kernels/math/element_loop.h"

namespace sluice {

// Strings, which are only ever cast to strings, need no loop and have none.
ElementLoop cast_loop(DType from, DType to);

// What the kernel `cast` gives. Neither dtype is STRING.
Tensor cast_tensor(KernelHost& host, Tensor tensor, DType to);

}  // namespace sluice
