// What the convolutions that are written in vectors share: a product held in registers, and a
// transposition.
#pragma once

#include <algorithm>
#include <utility>

#include "kernels/nn/lanes.h"

namespace sluice::dense {

// The widest vectors that the CPU has and that `channels` fill, but at least four lanes.
inline int64_t lanes_for(int64_t channels) {
  int64_t lanes = vector_width().instruction_bits / 32;
  while (lanes > 4 && lanes > channels) lanes /= 2;
  return lanes;
}

// Like run_in_lanes(), for a width from lanes_for(). It instantiates two fewer versions of the job.
template <class Job>
void run_natively(const Job& job, [[maybe_unused]] int64_t lanes) {
#if defined(__x86_64__)
  if (lanes == 16) return with_avx512<run_job<Job, 16>, void>(&job);
  if (lanes == 8) return with_avx2<run_job<Job, 8>, void>(&job);
#endif
  run_job<Job, 4>(&job);
}

// How many vectors wide a tile may be. Only AVX-512 has 32 registers.
constexpr int widest_tile(int64_t lanes) { return lanes == 16 ? 4 : 3; }

// Calls job.run_width<kLanes, vectors>().
template <int kLanes, class Job>
[[gnu::always_inline]] inline void run_with_width(const Job& job, int64_t vectors) {
  if (vectors == 1) return job.template run_width<kLanes, 1>();
  if (vectors == 2) return job.template run_width<kLanes, 2>();
  if constexpr (widest_tile(kLanes) == 4) {
    if (vectors == 4) return job.template run_width<kLanes, 4>();
  }
  job.template run_width<kLanes, 3>();
}

// Sums for kRows rows of kVectors vectors. In memory the rows follow each other without a gap.
template <int kLanes, int kRows, int kVectors>
struct RegisterTile {
  using F = Floats<kLanes>;
  static constexpr int kWidth = kVectors * kLanes;

  [[gnu::always_inline]] void clear() {
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) sums[i] = typename F::Vector{};
  }
  [[gnu::always_inline]] void load(const float* from) {
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) sums[i] = F::at(from + i * kLanes);
  }
  [[gnu::always_inline]] void store(float* to) const {
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) F::at(to + i * kLanes) = sums[i];
  }

  // Adds the outer product of a column, whose elements are `step` apart, and a row.
  [[gnu::always_inline]] void add(const float* column, int64_t step, const float* row) {
    typename F::Vector factors[kVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) factors[j] = F::at(row + j * kLanes);
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i] += column[i / kVectors * step] * factors[i % kVectors];
    }
  }

  typename F::Vector sums[kRows * kVectors];
};

// A square of kLanes x kLanes floats.
template <int kLanes>
struct LaneSquare {
  using F = Floats<kLanes>;

  [[gnu::always_inline]] void load_transposed(const float* from, int64_t stride) {
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) rows[i] = F::at(from + i * stride);
#pragma GCC unroll 4
    for (int span = 1; span < kLanes; span *= 2) interleave(std::make_index_sequence<kLanes>());
  }

  template <size_t... kLane>
  [[gnu::always_inline]] void interleave(std::index_sequence<kLane...> /*lanes*/) {
    typename F::Vector mixed[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      const typename F::Vector a = rows[i], b = rows[i + kLanes / 2];
      mixed[2 * i] = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kLanes)...);
      mixed[2 * i + 1] =
          __builtin_shufflevector(a, b, (kLanes / 2 + kLane / 2 + kLane % 2 * kLanes)...);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }

  typename F::Vector rows[kLanes];
};

}  // namespace sluice::dense
