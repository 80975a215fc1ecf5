// Kernels have no arithmetic for the narrow dtypes. Where an argument's role asks for numbers, a
// narrow one is cast to the dtype that it is computed as, and the results are cast back, so each is
// rounded once. Arguments in other roles arrive as they are.
#pragma once

#include <memory>

#include "kernels/signature.h"

namespace sluice {

// A kernel that does those casts around `kernel`, which must outlive it. Null if the call needs
// none.
std::shared_ptr<const Kernel> widened_kernel(const Kernel& kernel, const ResolvedCall& call);

}  // namespace sluice
