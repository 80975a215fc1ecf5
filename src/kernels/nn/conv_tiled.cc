// Pointwise, narrow and depthwise convolutions, as tiles of pixels and filters held in registers.
// Such layers take microseconds, where oneDNN would first spend a millisecond generating code for
// each new image size.
//
// Nothing is masked: the last vector of filters, or tile of pixels, is moved back to end at the
// edge, and computes some of its neighbour's results again.
#include <algorithm>
#include <vector>

#include "kernels/nn/conv_plan.h"
#include "kernels/nn/lanes.h"
#include "tensor/constant.h"

namespace sluice::dense {
namespace {

// The filters as vectors, in groups of `together` that a tile works on at once.
struct FilterVectors {
  FilterVectors(int64_t filters, int64_t together) : filters(filters), together(together) {
    while (lanes > filters) lanes = lanes > 4 ? lanes / 2 : 1;
    count = ceil_div(filters, lanes);
  }

  int64_t first_filter(int64_t vector) const { return std::min(vector * lanes, filters - lanes); }

  // As [group of vectors, tap, channel, vector, lane].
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
};

class TiledForward final : public ConvForward<float> {
 public:
  TiledForward(KernelHost& host, const ConvSize& size, const Tensor& weights, const float* bias)
      : vectors_(size.filters(), 2),
        packed_(vectors_.pack(host, weights)),
        bias_(bias),
        windows_(size.window_offsets(size.in.count, 1)) {
    const int64_t joined = size.across.dilation == 1 ? size.across.taps : 1;
    stretch_ = joined * size.in.channels;
    stretches_.reserve(size.taps() / joined);
    for (int64_t tap = 0; tap < size.taps(); tap += joined)
      stretches_.push_back(size.tap_offset(tap));
  }

  bool finishes() const override { return true; }
  void run(const float* x, float* y, Workspace& /*workspace*/) const override {
    vectors_.run(TiledProduct{vectors_, windows_, stretches_, stretch_, elements<float>(packed_),
                              bias_, x, y});
  }

 private:
  FilterVectors vectors_;
  Tensor packed_;
  const float* bias_;
  std::vector<int64_t> windows_, stretches_;
  int64_t stretch_;
};

// The taps of a window that lie inside the image, along one axis.
struct InnerTaps {
  InnerTaps(const Slide& slide, int64_t size, int64_t output)
      : start(output * slide.stride - slide.pad_before), end(slide.taps) {
    if (start < 0) first = ceil_div(-start, slide.dilation);
    if (start + slide.extent() > size) end = ceil_div(size - start, slide.dilation);
  }

  int64_t start;  // Where tap 0 is.
  int64_t first = 0, end;
};

// One row of a depthwise convolution's result.
struct DepthwiseRow {
  template <int kLanes>
  void run() const {
    constexpr int kPixels = 6;
    // The pixels from `inner` up to `outer` have whole windows.
    const int64_t inner = ceil_div(across.pad_before, across.stride);
    const int64_t outer =
        (width + across.pad_before - across.extent() + across.stride) / across.stride;
    for (int64_t pixel = 0; pixel < across.outputs;) {
      if (pixel < inner || pixel >= outer || outer - inner < kPixels) {
        run_tile<kLanes, 1>(pixel++);
      } else {
        pixel = std::min(pixel, outer - kPixels);
        run_tile<kLanes, kPixels>(pixel);
        pixel += kPixels;
      }
    }
  }

  template <int kLanes, int kPixels>
  void run_tile(int64_t pixel) const {
    using F = Floats<kLanes>;
    const InnerTaps columns(across, width, pixel);
    const int64_t channels = vectors.filters, gap = across.stride * channels;
    for (int64_t vector = 0; vector < vectors.count; ++vector) {
      const int64_t channel = vectors.first_filter(vector);
      typename F::Vector sums[kPixels];
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i) sums[i] = F::at(bias + channel);
      for (int64_t row = rows.first; row < rows.end; ++row) {
        const float* factors = packed + (vector * down.taps + row) * across.taps * kLanes;
        const int64_t line = (rows.start + row * down.dilation) * width + columns.start;
        for (int64_t tap = columns.first; tap < columns.end; ++tap) {
          const typename F::Vector factor = F::at(factors + tap * kLanes);
          const float* from = image + (line + tap * across.dilation) * channels + channel;
#pragma GCC unroll 8
          for (int i = 0; i < kPixels; ++i) sums[i] += F::at(from + i * gap) * factor;
        }
      }
      float* const to = out + pixel * channels + channel;
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i) F::at(to + i * channels) = sums[i];
    }
  }

  FilterVectors vectors;
  Slide down, across;
  InnerTaps rows;
  int64_t width;
  const float *packed, *bias, *image;
  float* out;
};

}  // namespace

std::unique_ptr<ConvForward<float>> tiled_forward(KernelHost& host, const ConvSize& size,
                                                  const Tensor& weights, const float* bias) {
  constexpr int64_t kWide = 32;
  const bool is_wide = size.taps() > 1 && std::min(size.in.channels, size.filters()) >= kWide;
  if (size.groups > 1 || is_wide) return nullptr;
  return std::make_unique<TiledForward>(host, size, weights, bias);
}

void convolve_depthwise(KernelHost& host, const Convolution& conv, const float* x, const Tensor& w,
                        const float* bias, const float* addend, float* y) {
  const FilterVectors vectors(conv.y.channels, 1);
  const Tensor packed = vectors.pack(host, w);
  const Slide &down = conv.slides[0], &across = conv.slides[1];
  const int64_t height = conv.y.height, row_size = conv.y.width * conv.y.channels;
  const double work =
      static_cast<double>(row_size) * static_cast<double>(down.taps * across.taps) / 4;
  run_ranges(host, conv.y.count * height, work, [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    for (int64_t row = begin; row < end; ++row) {
      float* out = y + row * row_size;
      vectors.run(DepthwiseRow{vectors, down, across, InnerTaps(down, conv.x.height, row % height),
                               conv.x.width, elements<float>(packed), bias,
                               x + row / height * conv.x.image_size(), out});
      if (addend != nullptr) add_rows(addend + row * row_size, 1, row_size, out);
      activate(out, row_size, conv.activation);
    }
  });
}

}  // namespace sluice::dense
