// Depthwise convolutions of 3 x 3 and 5 x 5 with a stride of 1 or 2, the most common kinds. A
// vector of filters stays in registers while it slides along a row, and each pixel is loaded once
// for each row of the window.
#include <vector>

#include "kernels/nn/conv_plan.h"
#include "kernels/nn/filter_panels.h"
#include "kernels/nn/wide_rows.h"

namespace sluice::dense {
namespace {

enum class SquarePass { kForward, kInput, kWeights };

// Some rows of what a pass writes, counted through all images; for the weights, rows of y.
struct RowBand {
  int64_t first, end;
};

// The loops stride from pixel to pixel, which the hardware prefetcher does not follow. So for each
// vector that they process, they prefetch one vector of the next band, in memory order.
struct BandFetcher {
  template <int kLanes>
  [[gnu::always_inline]] void step() {
    __builtin_prefetch(next, 0, 2);
    next += kLanes;
  }

  const float* next;
};

template <SquarePass kPass, int kSize, int kStride>
struct SquareBand {
  // How many windows cover a pixel along one axis, at most.
  static constexpr int kReach = (kSize + kStride - 1) / kStride;

  template <int kLanes>
  [[gnu::always_inline]] void run() const {
    using F = Floats<kLanes>;
    const int64_t height = (kPass == SquarePass::kInput ? conv.x : conv.y).height;
    std::array<BandFetcher, 2> ahead = next_band();
    for (int64_t panel = 0; panel < panels.count; ++panel) {
      const int64_t first = panels.first_vector(panel), width = panels.width(panel);
      for (int64_t i = 0; i < width; ++i) {
        float* const own = filters + (first * kSize * kSize + i) * kLanes;
        const int64_t channel = panels.first_channel(first + i);
        typename F::Vector taps[kSize * kSize];
        if constexpr (kPass != SquarePass::kInput) {
#pragma GCC unroll 25
          for (int tap = 0; tap < kSize * kSize; ++tap)
            taps[tap] = F::at(own + tap * width * kLanes);
        }
        int64_t image = band.first / height, row = band.first % height;
        for (int64_t left = band.end - band.first; left > 0; --left) {
          if constexpr (kPass == SquarePass::kInput) {
            spread_row<kLanes>(image, row, channel, own, width * kLanes, ahead);
          } else {
            slide_row<kLanes>(image, row, channel, taps, ahead);
          }
          if (++row < height) continue;
          row = 0;
          ++image;
        }
        if constexpr (kPass == SquarePass::kWeights) {
#pragma GCC unroll 25
          for (int tap = 0; tap < kSize * kSize; ++tap)
            F::at(own + tap * width * kLanes) = taps[tap];
        }
      }
    }
  }

  // Prefetchers for the next band of x and of y.
  std::array<BandFetcher, 2> next_band() const {
    const Images &in = conv.x, &out = conv.y;
    const int64_t height = (kPass == SquarePass::kInput ? in : out).height;
    const int64_t image = band.end / height, row = band.end % height;
    const int64_t x_row = kPass == SquarePass::kInput ? row : row * kStride + kSize / 2;
    const int64_t y_row = kPass == SquarePass::kInput ? row / kStride + 1 : row;
    return {BandFetcher{x + (image * in.height + x_row) * in.width * in.channels},
            BandFetcher{y + (image * out.height + y_row) * out.width * out.channels}};
  }

  // Writes a row of y, or adds to `taps` what a row of its gradient gives. After a step, window[m]
  // belongs to the output `m` pixels back: its sum so far, or its gradient.
  template <int kLanes>
  [[gnu::always_inline]] void slide_row(int64_t image, int64_t row, int64_t channel,
                                        typename Floats<kLanes>::Vector* taps,
                                        std::array<BandFetcher, 2>& ahead) const {
    using F = Floats<kLanes>;
    constexpr bool kForward = kPass == SquarePass::kForward;
    const int64_t channels = panels.channels, width = conv.x.width, outputs = conv.y.width;
    const float* rows[kSize];
#pragma GCC unroll 5
    for (int i = 0; i < kSize; ++i) {
      const int64_t own = row * kStride - conv.slides[0].pad_before + i;
      const bool is_inside = own >= 0 && own < conv.x.height;
      rows[i] = is_inside ? x + (image * conv.x.height + own) * width * channels + channel : zeros;
    }
    float* out = y + (image * conv.y.height + row) * outputs * channels + channel;
    typename F::Vector window[kReach] = {}, start{};
    if constexpr (kForward) start = F::at(bias + channel);
    int64_t column = -conv.slides[1].pad_before;
    for (int64_t step = 0; step < outputs + kReach - 1; ++step) {
#pragma GCC unroll 5
      for (int m = kReach - 1; m > 0; --m) window[m] = window[m - 1];
      window[0] = start;
      if (!kForward && step < outputs) {
        window[0] = F::at(out + step * channels);
        ahead[1].step<kLanes>();
      }
#pragma GCC unroll 2
      for (int phase = 0; phase < kStride; ++phase, ++column) {
        if (column < 0 || column >= width) continue;
#pragma GCC unroll 2
        for (int i = 0; i < kStride; ++i) ahead[0].step<kLanes>();
#pragma GCC unroll 5
        for (int i = 0; i < kSize; ++i) {
          const typename F::Vector pixel = F::at(rows[i] + column * channels);
#pragma GCC unroll 5
          for (int m = 0; m < kReach; ++m) {
            const int tap = phase + m * kStride;
            if (tap >= kSize) break;
            kForward ? window[m] += pixel * taps[i * kSize + tap]
                     : taps[i * kSize + tap] += pixel * window[m];
          }
        }
      }
      if (kForward && step >= kReach - 1) {
        F::at(out + (step - kReach + 1) * channels) = window[kReach - 1];
        ahead[1].step<kLanes>();
      }
    }
  }

  // Writes a row of the gradient of x. window[k] is the sum so far of the pixel under tap k.
  template <int kLanes>
  [[gnu::always_inline]] void spread_row(int64_t image, int64_t row, int64_t channel,
                                         const float* own, int64_t tap_gap,
                                         std::array<BandFetcher, 2>& ahead) const {
    using F = Floats<kLanes>;
    const int64_t channels = panels.channels, width = conv.x.width, outputs = conv.y.width;
    const int64_t padded = row + conv.slides[0].pad_before;
    const float* rows[kReach];
    typename F::Vector taps[kReach][kSize], window[kSize] = {};
#pragma GCC unroll 5
    for (int m = 0; m < kReach; ++m) {
      const int64_t tap = padded % kStride + m * kStride, output = padded / kStride - m;
      const bool reaches = tap < kSize && output >= 0 && output < conv.y.height;
      rows[m] =
          reaches ? y + (image * conv.y.height + output) * outputs * channels + channel : zeros;
      const float* line = own + (tap < kSize ? tap : 0) * kSize * tap_gap;
#pragma GCC unroll 5
      for (int k = 0; k < kSize; ++k) taps[m][k] = F::at(line + k * tap_gap);
    }
    float* out = x + (image * conv.x.height + row) * width * channels + channel;
    for (int64_t step = 0, column = -conv.slides[1].pad_before; column < width; ++step) {
      if (step < outputs) {
        ahead[1].step<kLanes>();
#pragma GCC unroll 5
        for (int m = 0; m < kReach; ++m) {
          const typename F::Vector grad = F::at(rows[m] + step * channels);
#pragma GCC unroll 5
          for (int k = 0; k < kSize; ++k) window[k] += grad * taps[m][k];
        }
      }
#pragma GCC unroll 2
      for (int k = 0; k < kStride; ++k, ++column) {
        if (column < 0 || column >= width) continue;
        F::at(out + column * channels) = window[k];
        ahead[0].step<kLanes>();
      }
#pragma GCC unroll 5
      for (int k = 0; k < kSize; ++k) {
        window[k] = k + kStride < kSize ? window[(k + kStride) % kSize] : typename F::Vector{};
      }
    }
  }

  const Convolution conv;
  const Panels panels;
  RowBand band;
  // The pass writes one of these three, or its gradient, and only reads the others.
  float *x, *filters, *y;
  const float *bias, *zeros;
};

template <SquarePass kPass>
class SquareConvolution {
 public:
  explicit SquareConvolution(const Convolution& conv)
      : panels(conv.y.channels, lanes_for(conv.y.channels)),
        conv_(conv),
        zeros_(std::max(conv.x.width, conv.y.width) * conv.y.channels) {}

  int64_t rows() const { return written().count * written().height; }
  int64_t row_size() const { return written().width * written().channels; }
  double row_work() const {
    return static_cast<double>(row_size() * conv_.slides[0].taps * conv_.slides[1].taps) / 8;
  }

  // Calls done(first element, count) after each band.
  void run(RowBand all, const float* x, const float* filters, const float* y, const float* bias,
           FunctionRef<void(int64_t, int64_t)> done) const {
    constexpr int64_t kBandFloats = 1 << 13, kLeastRows = 4;
    const FlushDenormals flush;
    const int64_t each = std::max(kBandFloats / row_size(), kLeastRows);
    for (int64_t first = all.first; first < all.end; first += each) {
      const RowBand band{first, std::min(first + each, all.end)};
      const auto run_as = [&]<int kSize, int kStride>() {
        run_natively(SquareBand<kPass, kSize, kStride>{conv_, panels, band, const_cast<float*>(x),
                                                       const_cast<float*>(filters),
                                                       const_cast<float*>(y), bias, zeros_.data()},
                     panels.lanes);
      };
      const bool skips = conv_.slides[0].stride == 2;
      if (conv_.slides[0].taps == 3) {
        skips ? run_as.template operator()<3, 2>() : run_as.template operator()<3, 1>();
      } else {
        skips ? run_as.template operator()<5, 2>() : run_as.template operator()<5, 1>();
      }
      done(band.first * row_size(), (band.end - band.first) * row_size());
    }
  }

  const Panels panels;

 private:
  const Images& written() const { return kPass == SquarePass::kInput ? conv_.x : conv_.y; }

  const Convolution& conv_;
  std::vector<float> zeros_;
};

// Each piece has sums of its own, which are added in order.
void square_weight_gradient(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                            Tensor& dw) {
  const SquareConvolution<SquarePass::kWeights> pass(conv);
  const double work = pass.row_work() * static_cast<double>(pass.rows());
  const int64_t pieces =
      std::max<int64_t>(std::min<int64_t>(pass.rows(), std::min(work / (1 << 16), 16.0)), 1);
  const int64_t size = pass.panels.vectors * pass.panels.lanes * dw.count() / conv.y.channels;
  Tensor parts = uninitialized(DType::kFloat32, {pieces, size}, host.pool());
  float* const sums = writable_elements<float>(parts);
  run_pieces(host, pieces, work / static_cast<double>(pieces), [&](int64_t piece, Workspace&) {
    std::fill_n(sums + piece * size, size, 0);
    pass.run({pass.rows() * piece / pieces, pass.rows() * (piece + 1) / pieces},
             elements<float>(in.x), sums + piece * size, elements<float>(in.grad), nullptr,
             [](int64_t, int64_t) {});
  });
  unpack_filter_sums(host, parts, pass.panels, dw);
}

}  // namespace

bool is_depthwise_square(const Convolution& conv) {
  const auto& [down, across] = conv.slides;
  const auto suits = [](const Slide& s) {
    return (s.taps == 3 || s.taps == 5) && s.stride <= 2 && s.dilation == 1 && s.pad_before >= 0;
  };
  return is_depthwise(conv) && conv.y.channels >= 4 && suits(down) && suits(across) &&
         down.taps == across.taps && down.stride == across.stride;
}

void convolve_depthwise_square(KernelHost& host, const Convolution& conv, const float* x,
                               const Tensor& w, const float* bias, float* y, Finish finish) {
  const SquareConvolution<SquarePass::kForward> pass(conv);
  const Tensor packed = pack_filters(host, w, pass.panels, false);
  run_ranges(host, pass.rows(), pass.row_work(), [&](int64_t begin, int64_t end) {
    pass.run({begin, end}, x, elements<float>(packed), y, bias,
             [&](int64_t first, int64_t count) { finish({first, count}); });
  });
}

void depthwise_square_backward(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                               ConvGradients& out) {
  if (out.bias.has_value()) sum_pixels(host, in.grad, writable_elements<float>(out.bias));
  if (out.w.has_value()) square_weight_gradient(host, conv, in, out.w);
  if (!out.x.has_value()) return;
  const SquareConvolution<SquarePass::kInput> pass(conv);
  const Tensor packed = pack_filters(host, in.w, pass.panels, false);
  const float* dx = writable_elements<float>(out.x);
  run_ranges(host, pass.rows(), pass.row_work(), [&](int64_t begin, int64_t end) {
    pass.run({begin, end}, dx, elements<float>(packed), elements<float>(in.grad), nullptr,
             [](int64_t, int64_t) {});
  });
}

}  // namespace sluice::dense
