#pragma once

#include "base/function_ref.h"
#include "kernels/nn/onednn.h"

namespace sluice::dense {

// Every use of oneDNN goes through here. The first loads it. Throws Error.
void use_onednn(FunctionRef<void(const Onednn&)> use);

}  // namespace sluice::dense
