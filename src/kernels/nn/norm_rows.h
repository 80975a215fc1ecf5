// Batch norm of FLOAT32 whose channels are innermost.
#pragma once

#include "kernels/nn/statistics.h"

namespace sluice::dense {

Statistics<float> row_statistics(KernelHost& host, const Channels& view, const float* x,
                                 double epsilon);

// All that normalizing needs, and its gradient too: a tensor of [4, channels].
Tensor norm_coefficients(KernelContext& c, const Statistics<float>& stats, const float* scale,
                         const float* bias);

void normalize_rows(KernelHost& host, const Tensor& x, const Tensor& coefficients, float* y,
                    Finish finish);

}  // namespace sluice::dense
