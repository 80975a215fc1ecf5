#pragma once

#include "bindings.h"
#include "sluice/kernel.h"

namespace sluice::python {

// A Python function as a kernel.
struct PyKernel {
  std::shared_ptr<const Kernel> kernel;
  Held function;
};

}  // namespace sluice::python
