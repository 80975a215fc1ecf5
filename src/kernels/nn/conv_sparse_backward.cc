// The backward pass of a convolution that 2 x 2 max pooling follows. At most one pixel in four has
// a gradient, so a dense method would spend most of its arithmetic on zeros.
#include <algorithm>
#include <bit>
#include <vector>

#include "kernels/nn/common.h"
#include "kernels/nn/conv_method.h"
#include "kernels/nn/lanes.h"

namespace sluice::dense {
namespace {

// Vectors kept in registers at once. Nine hide the latency of a multiply-add, fit the sixteen
// registers of AVX2, and divide a 3 x 3 window.
constexpr int kHeld = 9;

// Pads a list of offsets with zeros to a multiple of kHeld. The padding's results are discarded.
std::vector<int64_t> filled_up(std::vector<int64_t> offsets) {
  offsets.resize(round_up(std::ssize(offsets), kHeld));
  return offsets;
}

// The offset of each vector of channels, tap by tap.
std::vector<int64_t> patch_offsets(const ConvSize& size) {
  std::vector<int64_t> offsets;
  for (int64_t tap = 0; tap < size.taps(); ++tap) {
    for (int64_t c = 0; c < size.in.channels; c += float_lanes())
      offsets.push_back(size.tap_offset(tap) + c);
  }
  return offsets;
}

// Weights as a matrix of filters and of the elements of a patch, tap by tap.
struct PatchPacking {
  template <class Move>
  void for_each(const ConvSize& size, const Move& move) const {
    const int64_t channels = size.in.channels, taps = size.taps();
    for (int64_t filter = 0, plain = 0; filter < size.filters(); ++filter) {
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          move(plain++, filter * filter_step + tap * channels + c);
        }
      }
    }
  }
  Tensor pack(KernelHost& host, const ConvSize& size, const float* weights) const {
    Tensor packed = uninitialized(DType::kFloat32, {count}, host.pool());
    float* to = writable_elements<float>(packed);
    std::fill_n(to, count, 0);
    for_each(size, [&](int64_t plain, int64_t place) { to[place] = weights[plain]; });
    return packed;
  }
  void unpack(const ConvSize& size, const float* packed, float* weights) const {
    for_each(size, [&](int64_t plain, int64_t place) { weights[plain] = packed[place]; });
  }

  int64_t filter_step, count;
};

// The pixels of one image's y that have a gradient, filter by filter.
struct Winners {
  int32_t* windows;
  float* grads;
  int64_t* starts;  // One for each filter, and then the end.
  // The inverse mapping, as [group of 64 filters, square, corner or kNoCorner]: a bit for each
  // filter that has a gradient there.
  uint64_t* filters;
};

constexpr int kCornerSets = kNoCorner + 1;

// Adds the winners' patches of x to their filters' sums.
struct SparseSums {
  template <int kLanes>
  void run() const {
    const auto vectors = std::ssize(patch);
    for (int64_t first = 0; first < vectors; first += kHeld) {
      for (int64_t filter = 0; filter < filters; ++filter) {
        run_part<kLanes>(&patch[first], sums + (filter * vectors + first) * kLanes,
                         winners.starts[filter], winners.starts[filter + 1]);
      }
    }
  }

  template <int kLanes>
  void run_part(const int64_t* offsets, float* own, int64_t begin, int64_t end) const {
    using F = Floats<kLanes>;
    const Winners list = winners;
    const float* places[kHeld];
    typename F::Vector held[kHeld];
#pragma GCC unroll 9
    for (int i = 0; i < kHeld; ++i) {
      places[i] = x + offsets[i];
      held[i] = F::at(own + i * kLanes);
    }
    for (int64_t k = begin; k < end; ++k) {
      const float grad = list.grads[k];
      const int64_t window = list.windows[k];
#pragma GCC unroll 9
      for (int i = 0; i < kHeld; ++i) held[i] += grad * F::at(places[i] + window);
    }
#pragma GCC unroll 9
    for (int i = 0; i < kHeld; ++i) F::at(own + i * kLanes) = held[i];
  }

  std::span<const int64_t> patch;
  int64_t filters;
  Winners winners;
  const float* x;
  float* sums;
};

// Adds to each pixel's patch of dx the weights of the filters that won there. Handles at most 64
// filters.
struct SparseSpread {
  template <int kLanes>
  void run() const {
    for (int64_t first = 0; first < std::ssize(patch); first += kHeld) {
      for (int64_t square = 0; square < std::ssize(squares); ++square) {
        for (int corner = 0; corner < kNoCorner; ++corner) {
          run_part<kLanes>(won[square * kCornerSets + corner], grad + square * filters, first,
                           dx + squares[square] + corners[corner]);
        }
      }
    }
  }

  template <int kLanes>
  void run_part(uint64_t left, const float* grads, int64_t first, float* window) const {
    using F = Floats<kLanes>;
    if (left == 0) return;
    typename F::Vector held[kHeld] = {};
    for (; left != 0; left &= left - 1) {
      const int filter = std::countr_zero(left);
      const float* own = weights + (filter * std::ssize(patch) + first) * kLanes;
#pragma GCC unroll 9
      for (int i = 0; i < kHeld; ++i) held[i] += grads[filter] * F::at(own + i * kLanes);
    }
#pragma GCC unroll 9
    for (int i = 0; i < kHeld; ++i) F::at(window + patch[first + i]) += held[i];
  }

  std::span<const int64_t> patch, squares;
  const int64_t* corners;
  int64_t filters;
  const uint64_t* won;
  const float *grad, *weights;
  float* dx;
};

class SparseBackward final : public ConvBackward<float> {
 public:
  SparseBackward(KernelHost& host, const ConvSize& size, const float* weights)
      : size_(size),
        corners_{0, size.window_offset(0, 1), size.window_offset(1, 0), size.window_offset(1, 1),
                 0},
        squares_(size.window_offsets(1, 2)),
        patch_(filled_up(patch_offsets(size))),
        packing_{std::ssize(patch_) * float_lanes(),
                 std::ssize(patch_) * float_lanes() * size.filters()},
        packed_(packing_.pack(host, size, weights)) {}

  bool takes_pooled() const override { return true; }
  int64_t sums_size() const override { return packing_.count; }

  void run(const Call& call, Workspace& workspace) const override {
    const int64_t filters = size_.filters(), image_size = size_.in.image_size();
    const int64_t pooled = std::ssize(squares_) * filters;
    const Winners winners{scratch<Winners, int32_t>(workspace, pooled),
                          scratch<Winners, float>(workspace, pooled),
                          scratch<Winners, int64_t>(workspace, filters + 1),
                          reinterpret_cast<uint64_t*>(scratch<SparseSpread, int64_t>(
                              workspace, ceil_div(filters, 64) * sets()))};
    // x and dx are processed one after the other, since the first-level cache cannot hold both.
    for (int64_t image = 0; image < size_.in.count; ++image) {
      list_winners(call.grad + image * pooled, call.corners + image * pooled, winners);
      const float* x = call.x + image * image_size;
      run_in_lanes(SparseSums{patch_, filters, winners, x, call.sums});
      if (call.dx == nullptr) continue;
      float* dx = call.dx + image * image_size;
      std::fill_n(dx, image_size, 0);
      for (int64_t first = 0; first < filters; first += 64) {
        run_in_lanes(SparseSpread{patch_, squares_, corners_.data(), filters,
                                  winners.filters + first / 64 * sets(),
                                  call.grad + image * pooled + first,
                                  elements<float>(packed_) + first * packing_.filter_step, dx});
      }
    }
  }

  void unpack(const float* sums, float* dw, Workspace& /*workspace*/) const override {
    packing_.unpack(size_, sums, dw);
  }

 private:
  int64_t sets() const { return std::ssize(squares_) * kCornerSets; }

  void list_winners(const float* grad, const int32_t* corners, Winners winners) const {
    const std::array offsets = corners_;
    const int64_t filters = size_.filters();
    std::fill_n(winners.filters, ceil_div(filters, 64) * sets(), 0);
    int64_t count = winners.starts[0] = 0;
    for (int64_t filter = 0; filter < filters; ++filter) {
      int64_t at = filter;
      uint64_t* won = winners.filters + filter / 64 * sets();
      const uint64_t bit = uint64_t{1} << filter % 64;
      for (const int64_t square : squares_) {
        const int32_t corner = corners[at];
        winners.windows[count] = static_cast<int32_t>(square + offsets[corner]);
        winners.grads[count] = grad[at];
        count += corner == kNoCorner ? 0 : 1;
        won[corner] |= bit;
        won += kCornerSets;
        at += filters;
      }
      winners.starts[filter + 1] = count;
    }
  }

  ConvSize size_;
  std::array<int64_t, kCornerSets> corners_;  // Each corner's window offset within a square.
  std::vector<int64_t> squares_, patch_;
  PatchPacking packing_;
  Tensor packed_;
};

}  // namespace

std::unique_ptr<ConvBackward<float>> sparse_backward(KernelHost& host, const ConvSize& size,
                                                     const float* weights) {
  // Each multiply-add loads from the image, so the image and the weights must stay in the cache.
  constexpr int64_t kMostFloats = 1 << 15;
  const bool suits =
      size.groups == 1 && size.in.channels % float_lanes() == 0 &&
      size.filter_size() >= kHeld * float_lanes() &&
      std::max(size.in.image_size(), size.filters() * size.filter_size()) <= kMostFloats;
  return suits ? std::make_unique<SparseBackward>(host, size, weights) : nullptr;
}

}  // namespace sluice::dense
