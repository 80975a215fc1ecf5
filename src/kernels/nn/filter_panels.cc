#include "kernels/nn/filter_panels.h"

#include <string>

#include "kernels/nn/common.h"
#include "tensor/constant.h"

namespace sluice::dense {
namespace {

// Transposes between `lanes` rows of `length` floats and `length` vectors.
template <bool kIntoVectors>
struct RowsAndVectors {
  template <int kLanes>
  [[gnu::always_inline]] void run() const {
    // Where a row is shorter than a vector, a load may read past it, provided that more data
    // follows.
    const bool may_overrun = kIntoVectors && has_slack;
    if (length < kLanes && !may_overrun) return move_singly(kLanes);
    for (int64_t next = 0; next < length; next += kLanes) {
      const int64_t at = std::max<int64_t>(std::min(next, length - kLanes), 0);
      LaneSquare<kLanes> square;
      square.load_transposed(from + (kIntoVectors ? at : at * step), kIntoVectors ? length : step);
      float* const out = to + (kIntoVectors ? at * step : at);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (i < length)
          Floats<kLanes>::at(out + i * (kIntoVectors ? step : length)) = square.rows[i];
      }
    }
  }

  void move_singly(int64_t lanes) const {
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const int64_t in_rows = lane * length + i, in_vectors = i * step + lane;
        to[kIntoVectors ? in_vectors : in_rows] = from[kIntoVectors ? in_rows : in_vectors];
      }
    }
  }

  const float* from;
  float* to;
  int64_t length;
  int64_t step;  // The distance between vectors.
  bool has_slack = false;
};

void pack_panel(const float* weights, const Panels& filters, int64_t panel, int64_t terms,
                float* to) {
  const int64_t step = filters.width(panel) * filters.lanes;
  for (int64_t i = 0; i < filters.width(panel); ++i) {
    const float* from = weights + filters.first_channel(filters.first_vector(panel) + i) * terms;
    run_natively(RowsAndVectors<true>{from, to + i * filters.lanes, terms, step}, filters.lanes);
  }
}

void pack_backward_panel(const Tensor& weights, const Panels& filters, int64_t panel, float* to) {
  const int64_t inputs = weights.shape()[0], taps = weights.shape()[2] * weights.shape()[3];
  const int64_t lanes = filters.lanes, width = filters.width(panel);
  const int64_t first = filters.first_vector(panel);
  for (int64_t input = 0; input < inputs; ++input, to += taps * width * lanes) {
    for (int64_t i = 0; i < width; ++i) {
      const float* from = elements<float>(weights) +
                          (input * filters.channels + filters.first_channel(first + i)) * taps;
      if (taps == 1) {
        std::copy_n(from, lanes, to + i * lanes);
      } else {
        run_natively(
            RowsAndVectors<true>{from, to + i * lanes, taps, width * lanes, input + 1 < inputs},
            lanes);
      }
    }
  }
}

}  // namespace

Tensor pack_filters(KernelHost& host, const Tensor& weights, const Panels& filters, bool backward) {
  const std::string form =
      (backward ? "backward panels " : "panels ") + std::to_string(filters.lanes);
  return prepared(weights, form, [&] {
    const int64_t terms = weights.count() / filters.channels, each = terms * filters.lanes;
    Tensor packed = uninitialized(DType::kFloat32, {filters.vectors, each}, host.pool());
    float* const all = writable_elements<float>(packed);
    const auto work = static_cast<double>(each * filters.widest());
    run_ranges(host, filters.count, work, [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        float* to = all + filters.first_vector(panel) * each;
        backward ? pack_backward_panel(weights, filters, panel, to)
                 : pack_panel(elements<float>(weights), filters, panel, terms, to);
      }
    });
    return packed;
  });
}

void unpack_filter_sums(KernelHost& host, Tensor& parts, const Panels& filters, Tensor& weights) {
  const int64_t terms = weights.count() / filters.channels, each = terms * filters.lanes;
  const int64_t count = parts.shape()[0];
  float *const sums = writable_elements<float>(parts), *const out =
                                                           writable_elements<float>(weights);
  const auto work = static_cast<double>(each * filters.widest() * count);
  // The last two vectors may share filters, but are always in one panel.
  run_ranges(host, filters.count, work, [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    for (int64_t panel = begin; panel < end; ++panel) {
      const int64_t first = filters.first_vector(panel), width = filters.width(panel);
      float* own = sums + first * each;
      for (int64_t part = 1; part < count; ++part) {
        add_rows(own + part * filters.vectors * each, 1, width * each, own);
      }
      for (int64_t i = 0; i < width; ++i) {
        run_natively(RowsAndVectors<false>{own + i * filters.lanes,
                                           out + filters.first_channel(first + i) * terms, terms,
                                           width * filters.lanes},
                     filters.lanes);
      }
    }
  });
}

}  // namespace sluice::dense
