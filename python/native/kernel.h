#pragma once

#include "bindings.h"
#include "sluice/kernels/descriptor.h"

namespace sluice::python {

// A Python function as a kernel. The functions are in the object's __dict__, and the descriptor
// refers to the object weakly, since plans and runs may outlive it.
struct PyKernel {
  std::shared_ptr<const Kernel> kernel;
};

using ProgramObject = nb::typed<nb::object, Program>;

// Returns its name in that builder.
std::string add_python_kernel(Builder& builder, nb::handle kernel);
// The Python object for a program, which keeps alive the kernels among `objects`.
ProgramObject program_keeping(Program program, nb::handle objects);

}  // namespace sluice::python
