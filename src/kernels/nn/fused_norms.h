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

// Its first result again, from x and the coefficients.
std::shared_ptr<const Kernel> renormalize_kernel();

// What comes before batch_normalization_grad, such as the gradient of an activation.
struct NormPrologue {
  // Its one result is the gradient of the norm's result, and its last argument is that result,
  // which is computed again. The others are scalars or have that shape too.
  ElementProgram program;
  bool gives_result;  // Whether other ops read the program's result as well.
};

// It takes the program's other arguments, and then x, the scale, the mean, the variance and the
// coefficients. It gives the program's result if asked to, and then the gradients "of".
std::shared_ptr<const Kernel> norm_grad_kernel(NormPrologue prologue, std::vector<Type> results);

}  // namespace sluice::dense
