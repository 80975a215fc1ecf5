// Kernels that only the passes call. They may decline: see ir::Unfused.
#pragma once

#include <memory>

#include "kernels/kernel.h"
#include "kernels/math/element_program.h"

namespace sluice::dense {

// conv of (x, w, bias?, addend), with conv's attributes. The addend has the result's shape and
// layout, and is added before the activation. It refuses narrow dtypes.
std::shared_ptr<const Kernel> conv_add_kernel();

// matmul, matmul_grad, gemm or linear with the further attributes "transA" and "transB", which say
// that a factor is given with its last two axes exchanged. In matmul and matmul_grad, "transY" asks
// for a transposed result. It fails just as the product does.
std::shared_ptr<const Kernel> transposing_kernel(const Kernel& product);

// y * (grad - the sum of grad * y) along the last axis, of FLOAT32 (grad, y).
std::shared_ptr<const Kernel> softmax_gradient_kernel();

// True for products, convolutions and batch norm, in any form, unless their dtype is narrow.
bool takes_epilogue(const Kernel& kernel);

// Runs a program on each part of the kernel's first result, which is the program's last argument.
// The fused kernel takes the program's other arguments and then the kernel's. It gives the
// program's results and then the kernel's `further` ones.
std::shared_ptr<const Kernel> with_epilogue(const Kernel& kernel, CheckedAttributes attrs,
                                            ElementProgram epilogue, std::vector<Type> further);

}  // namespace sluice::dense
