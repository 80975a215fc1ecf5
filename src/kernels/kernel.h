// The public descriptor of a kernel, with the short names that the built-in ones are written in.
#pragma once

#include "sluice/kernel.h"

namespace sluice {

using detail::Backward;
using Count = Arg::Count;

}  // namespace sluice
