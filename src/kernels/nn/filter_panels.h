// A convolution's weights in vectors of filters, and the way back for their gradient.
#pragma once

#include <algorithm>

#include "kernels/nn/pieces.h"
#include "kernels/nn/register_tile.h"

namespace sluice::dense {

// Channels or filters as vectors. Nothing is masked: the last vector is moved back to end at the
// edge, and so repeats some of its neighbour's lanes. A panel is the vectors of one register tile.
struct Panels {
  // There are at least `lanes` channels.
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
// are those that give the gradient of x: its channels are the filters, and the filters its inputs.
Tensor pack_filters(KernelHost& host, const Tensor& weights, const Panels& filters, bool backward);

// Writes to `weights` the sum of the rows of `parts`, each of which is packed so. It changes them.
void unpack_filter_sums(KernelHost& host, Tensor& parts, const Panels& filters, Tensor& weights);

}  // namespace sluice::dense
