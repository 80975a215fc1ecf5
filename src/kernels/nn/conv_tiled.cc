// Pointwise and narrow convolutions, as tiles of pixels and filters held in registers.
// Such layers take microseconds, where oneDNN would first spend a millisecond generating code for
// each new image size.
//
// The last tile of pixels is moved back to end at the edge, as the last vector of filters is.
#include <algorithm>
#include <vector>

#include "kernels/nn/conv_plan.h"
#include "kernels/nn/filter_vectors.h"

namespace sluice::dense {
namespace {

struct TiledProduct {
  template <int kLanes>
  void run() const {
    // Two vectors for each of these pixels fill most of the registers.
    constexpr int kPixels = kLanes == 16 ? 8 : 6;
    std::ssize(windows) >= kPixels ? run_tiles<kLanes, kPixels>() : run_tiles<kLanes, 1>();
  }

  template <int kLanes, int kPixels>
  void run_tiles() const {
    const int64_t pixels = std::ssize(windows), terms = std::ssize(stretches) * stretch;
    for (int64_t vector = 0; vector < vectors.count; vector += 2) {
      const float* factors = packed + vector * terms * kLanes;
      for (int64_t pixel = 0; pixel < pixels; pixel += kPixels) {
        const int64_t first = std::min(pixel, pixels - kPixels);
        vector + 1 < vectors.count ? run_tile<kLanes, kPixels, 2>(first, vector, factors)
                                   : run_tile<kLanes, kPixels, 1>(first, vector, factors);
      }
    }
  }

  template <int kLanes, int kPixels, int kVectors>
  void run_tile(int64_t pixel, int64_t vector, const float* factors) const {
    using F = Floats<kLanes>;
    const int64_t columns[] = {vectors.first_filter(vector), vectors.first_filter(vector + 1)};
    const int64_t filters = vectors.filters;
    typename F::Vector sums[kPixels * kVectors];
    const float* from[kPixels];
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i) from[i] = x + windows[pixel + i];
#pragma GCC unroll 16
    for (int i = 0; i < kPixels * kVectors; ++i) sums[i] = F::at(bias + columns[i % kVectors]);
    for (const int64_t start : stretches) {
      for (int64_t term = start; term < start + stretch; ++term, factors += kVectors * kLanes) {
#pragma GCC unroll 16
        for (int i = 0; i < kPixels * kVectors; ++i) {
          sums[i] += from[i / kVectors][term] * F::at(factors + i % kVectors * kLanes);
        }
      }
    }
    if (relu) {
#pragma GCC unroll 16
      for (typename F::Vector& sum : sums) sum = sum < 0 ? typename F::Vector{} : sum;
    }
    float* const out = y + pixel * filters;
#pragma GCC unroll 16
    for (int i = 0; i < kPixels * kVectors; ++i) {
      F::at(out + i / kVectors * filters + columns[i % kVectors]) = sums[i];
    }
  }

  FilterVectors vectors;
  // A window is stretches of `stretch` neighbouring elements, at these offsets.
  std::span<const int64_t> windows, stretches;
  int64_t stretch;
  const float *packed, *bias, *x;
  float* y;
  bool relu;
};

class TiledForward final : public ConvForward<float> {
 public:
  TiledForward(KernelHost& host, const ConvSize& size, const Tensor& weights, const float* bias,
               bool relu)
      : vectors_(size.filters(), 2),
        packed_(vectors_.pack(host, weights)),
        bias_(bias),
        relu_(relu),
        windows_(size.window_offsets(size.in.count, 1)) {
    const int64_t joined = size.across.dilation == 1 ? size.across.taps : 1;
    stretch_ = joined * size.in.channels;
    stretches_.reserve(size.taps() / joined);
    for (int64_t tap = 0; tap < size.taps(); tap += joined)
      stretches_.push_back(size.tap_offset(tap));
  }

  bool finishes() const override { return true; }
  bool activates() const override { return relu_; }
  void run(const float* x, float* y, Workspace& /*workspace*/) const override {
    vectors_.run(TiledProduct{vectors_, windows_, stretches_, stretch_, elements<float>(packed_),
                              bias_, x, y, relu_});
  }

 private:
  FilterVectors vectors_;
  Tensor packed_;
  const float* bias_;
  bool relu_;
  std::vector<int64_t> windows_, stretches_;
  int64_t stretch_;
};

}  // namespace

std::unique_ptr<ConvForward<float>> tiled_forward(KernelHost& host, const ConvSize& size,
                                                  const Tensor& weights, const float* bias,
                                                  bool relu) {
  constexpr int64_t kWide = 32;
  const bool is_wide = size.taps() > 1 && std::min(size.in.channels, size.filters()) >= kWide;
  if (size.groups > 1 || is_wide) return nullptr;
  return std::make_unique<TiledForward>(host, size, weights, bias, relu);
}

}  // namespace sluice::dense
