// Convolutions with too few filters to fill a vector, as in a last layer that gives an image. The
// vectors run along the channels instead.
#include <algorithm>
#include <vector>

#include "kernels/nn/conv_method.h"
#include "kernels/nn/pieces.h"
#include "kernels/nn/register_tile.h"
#include "kernels/nn/vector_math.h"

namespace sluice::dense {
namespace {

// A window as vectors. Weights and their sums are [filter, vector, lane].
struct WindowVectors {
  struct Place {
    int64_t offset, count;
  };

  explicit WindowVectors(const ConvSize& size)
      : size(size),
        lanes(lanes_for(size.in.channels)),
        windows(size.window_offsets(size.in.count, 1)) {
    for (int64_t tap = 0; tap < size.taps(); ++tap) {
      for (int64_t c = 0; c < size.in.channels; c += lanes) {
        places.push_back({size.tap_offset(tap) + c, std::min(lanes, size.in.channels - c)});
      }
    }
  }

  int64_t filter_floats() const { return std::ssize(places) * lanes; }

  // Calls move(place in the plain weights, place in the packed ones).
  template <class Move>
  void for_each_weight(const Move& move) const {
    const int64_t taps = size.taps(), each = filter_floats() / taps;
    for (int64_t filter = 0, plain = 0; filter < size.filters(); ++filter) {
      for (int64_t c = 0; c < size.in.channels; ++c) {
        for (int64_t tap = 0; tap < taps; ++tap) move(plain++, (filter * taps + tap) * each + c);
      }
    }
  }

  std::vector<float> pack(const float* weights) const {
    std::vector<float> packed(size.filters() * filter_floats());
    for_each_weight([&](int64_t plain, int64_t place) { packed[place] = weights[plain]; });
    return packed;
  }

  // Calls group(first filter, count) with as many as the registers hold.
  void for_each_group(FunctionRef<void(int64_t, int64_t)> group) const {
    for (int64_t first = 0; first < size.filters(); first += widest_tile(lanes)) {
      group(first, std::min<int64_t>(widest_tile(lanes), size.filters() - first));
    }
  }

  ConvSize size;
  int64_t lanes;
  std::vector<int64_t> windows;
  std::vector<Place> places;
};

struct WindowDots {
  template <int kLanes>
  [[gnu::always_inline]] void run() const {
    run_with_width<kLanes>(*this, filters);
  }

  template <int kLanes, int kFilters>
  [[gnu::always_inline]] void run_width() const {
    using L = Lanes<kLanes>;
    constexpr int kPixels = 3;
    const int64_t pixels = std::ssize(all.windows), each = all.filter_floats();
    for (int64_t first = 0; first < pixels; first += kPixels) {
      typename L::Vector sums[kPixels][kFilters] = {};
      const float* from[kPixels];
#pragma GCC unroll 3
      for (int i = 0; i < kPixels; ++i) from[i] = x + all.windows[std::min(first + i, pixels - 1)];
      const float* factors = weights;
      for (const WindowVectors::Place place : all.places) {
#pragma GCC unroll 3
        for (int i = 0; i < kPixels; ++i) {
          typename L::Vector value;
          L::load(value, from[i] + place.offset, place.count);
#pragma GCC unroll 4
          for (int f = 0; f < kFilters; ++f) sums[i][f] += value * L::at(factors + f * each);
        }
        factors += kLanes;
      }
#pragma GCC unroll 3
      for (int i = 0; i < kPixels; ++i) {
        float* out = y + std::min(first + i, pixels - 1) * all.size.filters();
#pragma GCC unroll 4
        for (int f = 0; f < kFilters; ++f) out[f] = L::sum(sums[i][f]) + bias[f];
      }
    }
  }

  const WindowVectors& all;
  int64_t filters;
  const float *weights, *bias, *x;
  float* y;
};

// Applies each vector of the window in turn to a block of pixels that fits the first-level cache.
struct WindowGradients {
  template <int kLanes>
  [[gnu::always_inline]] void run() const {
    run_with_width<kLanes>(*this, filters);
  }

  template <int kLanes, int kFilters>
  [[gnu::always_inline]] void run_width() const {
    const int64_t pixels = std::ssize(all.windows);
    const int64_t block = std::max<int64_t>(2048 / all.size.in.channels, 16);
    for (int64_t first = 0; first < pixels; first += block) {
      const auto windows = std::span(all.windows).subspan(first, std::min(block, pixels - first));
      for (int64_t vector = 0; vector < std::ssize(all.places); ++vector) {
        run_vector<kLanes, kFilters>(windows, call.grad + first * all.size.filters(), vector);
      }
    }
  }

  template <int kLanes, int kFilters>
  [[gnu::always_inline]] void run_vector(std::span<const int64_t> windows, const float* grad,
                                         int64_t vector) const {
    using L = Lanes<kLanes>;
    const auto [offset, count] = all.places[vector];
    const int64_t each = all.filter_floats(), step = all.size.filters();
    const float* const x = call.x;
    float* const dx = call.dx;
    typename L::Vector factors[kFilters], sums[kFilters] = {}, value;
#pragma GCC unroll 4
    for (int f = 0; f < kFilters; ++f) factors[f] = L::at(weights + f * each + vector * kLanes);
    for (const int64_t window : windows) {
      L::load(value, x + window + offset, count);
#pragma GCC unroll 4
      for (int f = 0; f < kFilters; ++f) sums[f] += grad[f] * value;
      if (dx != nullptr) {
        L::load(value, dx + window + offset, count);
#pragma GCC unroll 4
        for (int f = 0; f < kFilters; ++f) value += grad[f] * factors[f];
        L::store(dx + window + offset, value, count);
      }
      grad += step;
    }
#pragma GCC unroll 4
    for (int f = 0; f < kFilters; ++f) L::at(call.sums + f * each + vector * kLanes) += sums[f];
  }

  const WindowVectors& all;
  int64_t filters;
  const float* weights;
  ConvBackward<float>::Call call;
};

class FewFiltersForward final : public ConvForward<float> {
 public:
  FewFiltersForward(const ConvSize& size, const float* weights, const float* bias)
      : all_(size), packed_(all_.pack(weights)), bias_(bias) {}

  bool finishes() const override { return true; }
  void run(const float* x, float* y, Workspace& /*workspace*/) const override {
    all_.for_each_group([&](int64_t first, int64_t count) {
      const float* weights = &packed_[first * all_.filter_floats()];
      run_natively(WindowDots{all_, count, weights, bias_ + first, x, y + first}, all_.lanes);
    });
  }

 private:
  WindowVectors all_;
  std::vector<float> packed_;
  const float* bias_;
};

class FewFiltersBackward final : public ConvBackward<float> {
 public:
  FewFiltersBackward(const ConvSize& size, const float* weights)
      : all_(size), packed_(all_.pack(weights)) {}

  int64_t sums_size() const override { return std::ssize(packed_); }
  void run(const Call& call, Workspace& /*workspace*/) const override {
    if (call.dx != nullptr) std::fill_n(call.dx, all_.size.in.count * all_.size.in.image_size(), 0);
    all_.for_each_group([&](int64_t first, int64_t count) {
      const int64_t at = first * all_.filter_floats();
      const Call own{call.x, call.grad + first, nullptr, call.dx, call.sums + at};
      run_natively(WindowGradients{all_, count, &packed_[at], own}, all_.lanes);
    });
  }
  void unpack(const float* sums, float* dw, Workspace& /*workspace*/) const override {
    all_.for_each_weight([&](int64_t plain, int64_t place) { dw[plain] = sums[place]; });
  }

 private:
  WindowVectors all_;
  std::vector<float> packed_;
};

}  // namespace

bool has_few_filters(int64_t channels, int64_t filters, int64_t groups) {
  return groups == 1 && filters <= 4 && channels >= 8;
}

std::unique_ptr<ConvForward<float>> few_filters_forward(const ConvSize& size, const float* weights,
                                                        const float* bias) {
  if (!has_few_filters(size.in.channels, size.filters(), size.groups)) return nullptr;
  return std::make_unique<FewFiltersForward>(size, weights, bias);
}

std::unique_ptr<ConvBackward<float>> few_filters_backward(const ConvSize& size,
                                                          const float* weights) {
  if (!has_few_filters(size.in.channels, size.filters(), size.groups)) return nullptr;
  return std::make_unique<FewFiltersBackward>(size, weights);
}

}  // namespace sluice::dense
