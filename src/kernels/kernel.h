// The public descriptor of a kernel, with the short name that the built-in kernels use.
#pragma once

#include "sluice/kernels/descriptor.h"

namespace sluice {

using Count = Arg::Count;

}  // namespace sluice
