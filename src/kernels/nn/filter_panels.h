// A convolution's weights in vectors of filters, and the way back for their gradient.
#pragma once

#include <algorithm>

#include "kernels/nn/pieces.h"
#include "kernels/nn/register_tile.h"

namespace sluice::dense {

// Channels or filters as vectors. Nothing is masked: the last vector is moved back to end at the
// edge, and so repeats some of its neighbour's lanes. A panel is the group of vectors in one
// register tile.
struct Panels {
  // `channels` must be at least `lanes`.
  Panels(int64_t channels, int64_t lanes)
      : channels(channels),
        lanes(lanes),
        vectors(ceil_div(channels, lanes)),
        count(ceil_div(vectors, widest_tile(lanes))) {}

  int64_t first_channel(int64_t vector) const { return std::min(vector * lanes, channels - lanes); }
  int64_t first_vector(int64_t panel) const { return vectors * panel / count; }
  int64_t width(int64_t panel) const { return first_vector(panel + 1) - first_vector(panel); }
  int64_t widest() const { return ceil_div(vectors, count); }

  int64_t channels, lanes, vectors, count;
};

// Packed weights are [panel, input channel, tap, vector of the panel, lane]. With `backward` they
// are packed for the gradient of x, so input channels and filters swap roles.
Tensor pack_filters(KernelHost& host, const Tensor& weights, const Panels& filters, bool backward);

// Sums the rows of `parts`, each laid out as by pack_filters(), and unpacks the sum into `weights`.
// Overwrites `parts`.
void unpack_filter_sums(KernelHost& host, Tensor& parts, const Panels& filters, Tensor& weights);

}  // namespace sluice::dense
