// A convolution's filters as vectors. Nothing is masked: the last vector is moved back to end at
// the edge, and computes some of its neighbour's results again.
#pragma once

#include <algorithm>

#include "kernels/nn/lanes.h"
#include "kernels/nn/pieces.h"
#include "tensor/constant.h"

namespace sluice::dense {

// A tile works on groups of `together` vectors at once.
struct FilterVectors {
  FilterVectors(int64_t filters, int64_t together) : filters(filters), together(together) {
    while (lanes > filters) lanes = lanes > 4 ? lanes / 2 : 1;
    count = ceil_div(filters, lanes);
  }

  int64_t first_filter(int64_t vector) const { return std::min(vector * lanes, filters - lanes); }

  // Packs the weights as [group of vectors, tap, channel, vector, lane].
  Tensor pack(KernelHost& host, const Tensor& weights) const {
    return prepared(weights, together == 1 ? "vectors" : "pairs of vectors", [&] {
      const int64_t channels = weights.shape()[1], taps = weights.count() / filters / channels;
      Tensor packed = uninitialized(DType::kFloat32, {count, taps, channels, lanes}, host.pool());
      float* to = writable_elements<float>(packed);
      for (int64_t first = 0; first < count; first += together) {
        for (int64_t term = 0; term < taps * channels; ++term) {
          const float* from = elements<float>(weights) + term % channels * taps + term / channels;
          for (int64_t vector = first; vector < std::min(first + together, count); ++vector) {
            const float* column = from + first_filter(vector) * channels * taps;
            for (int64_t lane = 0; lane < lanes; ++lane) *to++ = column[lane * channels * taps];
          }
        }
      }
      return packed;
    });
  }

  template <class Job>
  void run(const Job& job) const {
    lanes == 1 ? job.template run<1>() : run_in_lanes(job, lanes);
  }

  int64_t filters, together;
  int64_t lanes = float_lanes();
  int64_t count;
};

}  // namespace sluice::dense
