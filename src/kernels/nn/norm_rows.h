// Batch norm of FLOAT32 whose channels are innermost.
#pragma once

#include "kernels/nn/statistics.h"

namespace sluice::dense {

Statistics<float> row_statistics(KernelHost& host, const Channels& view, const float* x,
                                 double epsilon);

// A [4, channels] tensor with everything that normalizing and its gradient need.
Tensor norm_coefficients(KernelContext& c, const Statistics<float>& stats, const float* scale,
                         const float* bias);

void normalize_rows(KernelHost& host, const Tensor& x, const Tensor& coefficients, float* y,
                    Finish finish);

}  // namespace sluice::dense
