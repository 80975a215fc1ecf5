// Kernels that only the passes call. Each declines by throwing Error: see ir::Unfused.
#pragma once

#include <memory>

#include "kernels/kernel.h"

namespace sluice::dense {

// conv of (x, w, bias?, addend), with conv's attributes. The addend has the result's shape and
// layout, and is added before the activation. It refuses narrow dtypes.
std::shared_ptr<const Kernel> conv_add_kernel();

}  // namespace sluice::dense
