// The kernels with which fuse_norms() joins a batch norm's two passes in training. They are for
// FLOAT32 whose channels are innermost, and may decline: see ir::Unfused.
#pragma once

#include <memory>
#include <vector>

#include "kernels/kernel.h"
#include "kernels/math/element_program.h"

namespace sluice::dense {

// batch_normalization in training, with norm_coefficients() as a fourth result.
std::shared_ptr<const Kernel> norm_with_coefficients(const Kernel& batch_norm);

// Recomputes the norm's first result from x and the coefficients.
std::shared_ptr<const Kernel> renormalize_kernel();

// The elementwise work before batch_normalization_grad, such as an activation's gradient.
struct NormPrologue {
  // The program's one result is the gradient of the norm's output. Its last argument is that
  // output, which is recomputed. Its other arguments are scalars or have the same shape.
  ElementProgram program;
  bool gives_result;  // Whether other ops read the program's result as well.
};

// The kernel takes the prologue's other arguments, then x, the scale, the mean, the variance and
// the coefficients. It gives the prologue's result if `gives_result`, then the gradients that the
// attribute "of" lists.
std::shared_ptr<const Kernel> norm_grad_kernel(NormPrologue prologue, std::vector<Type> results);

}  // namespace sluice::dense
