// Convolutions with one filter on each channel, and the channels last, in vectors of channels.
#include <algorithm>

#include "kernels/nn/conv_plan.h"
#include "kernels/nn/filter_vectors.h"

namespace sluice::dense {
namespace {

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

// Covers a row of `count` pixels with calls of row.run_tile<kLanes, kPixels, kVectors>(pixel,
// vector). Pixels from `inner` up to `outer` have the same taps, so a tile of them shares each
// weight. For the other pixels a tile spans channels instead, which keeps the multiply-adds
// independent.
template <int kLanes, class Row>
void cover_with_tiles(const Row& row, int64_t count, int64_t inner, int64_t outer) {
  constexpr int kPixels = 6, kVectors = 4;
  const int64_t vectors = row.vectors.count;
  for (int64_t pixel = 0; pixel < count;) {
    int64_t vector = 0;
    if (pixel >= inner && pixel + kPixels / 2 <= outer && outer - inner >= kPixels) {
      pixel = std::min(pixel, outer - kPixels);
      for (; vector < vectors; ++vector) row.template run_tile<kLanes, kPixels, 1>(pixel, vector);
      pixel += kPixels;
      continue;
    }
    for (; vector + kVectors <= vectors; vector += kVectors)
      row.template run_tile<kLanes, 1, kVectors>(pixel, vector);
    for (; vector < vectors; ++vector) row.template run_tile<kLanes, 1, 1>(pixel, vector);
    ++pixel;
  }
}

// One row of a depthwise convolution's result.
struct DepthwiseRow {
  template <int kLanes>
  void run() const {
    const int64_t inner = ceil_div(across.pad_before, across.stride);
    const int64_t outer =
        (width + across.pad_before - across.extent() + across.stride) / across.stride;
    cover_with_tiles<kLanes>(*this, across.outputs, inner, std::min(outer, across.outputs));
  }

  template <int kLanes, int kPixels, int kVectors>
  void run_tile(int64_t pixel, int64_t vector) const {
    using F = Floats<kLanes>;
    constexpr int kSums = kPixels * kVectors;
    const InnerTaps columns(across, width, pixel);
    const int64_t channels = vectors.filters, gap = across.stride * channels;
    const int64_t filter_size = down.taps * across.taps * kLanes;
    int64_t channel[kVectors];
    typename F::Vector sums[kSums];
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i) channel[i] = vectors.first_filter(vector + i);
#pragma GCC unroll 8
    for (int i = 0; i < kSums; ++i) sums[i] = F::at(bias + channel[i % kVectors]);
    for (int64_t row = rows.first; row < rows.end; ++row) {
      const int64_t line = (rows.start + row * down.dilation) * width + columns.start;
      for (int64_t tap = columns.first; tap < columns.end; ++tap) {
        const float* factors = packed + vector * filter_size + (row * across.taps + tap) * kLanes;
        const float* from = image + (line + tap * across.dilation) * channels;
#pragma GCC unroll 8
        for (int i = 0; i < kSums; ++i) {
          sums[i] += F::at(from + i / kVectors * gap + channel[i % kVectors]) *
                     F::at(factors + i % kVectors * filter_size);
        }
      }
    }
    float* const to = out + pixel * channels;
#pragma GCC unroll 8
    for (int i = 0; i < kSums; ++i) {
      F::at(to + i / kVectors * channels + channel[i % kVectors]) = sums[i];
    }
  }

  FilterVectors vectors;
  Slide down, across;
  InnerTaps rows;
  int64_t width;
  const float *packed, *bias, *image;
  float* out;
};

// The outputs along one axis at which a tap lies inside the image.
struct InnerOutputs {
  InnerOutputs(const Slide& slide, int64_t size, int64_t tap)
      : start(tap * slide.dilation - slide.pad_before),
        first(start < 0 ? ceil_div(-start, slide.stride) : 0),
        end(start < size ? std::min(slide.outputs, ceil_div(size - start, slide.stride)) : 0) {}

  int64_t start;  // Where the tap is for output 0.
  int64_t first, end;
};

// What one row of the result's gradient adds to the gradients of the filters and of the bias.
struct DepthwiseFilterRow {
  static constexpr int kTaps = 3;  // Taps of one window column that share each load of `grad`.

  template <int kLanes>
  void run() const {
    using F = Floats<kLanes>;
    for (int64_t vector = 0; vector < vectors.count; ++vector) {
      typename F::Vector sum{};
      const float* g = grad + vectors.first_filter(vector);
      for (int64_t i = 0; i < across.outputs; ++i) sum += F::at(g + i * vectors.filters);
      F::at(bias_sums + vector * kLanes) += sum;
      for (int64_t tap = 0; tap < across.taps; ++tap) {
        fetch_ahead(vector * across.taps + tap, vectors.count * across.taps);
        int64_t row = rows.first;
        for (; row + kTaps <= rows.end; row += kTaps) run_taps<kLanes, kTaps>(vector, row, tap);
        for (; row < rows.end; ++row) run_taps<kLanes, 1>(vector, row, tap);
      }
    }
  }

  // The loops stride across pixels, which the hardware prefetcher does not follow.
  void fetch_ahead(int64_t part, int64_t parts) const {
    constexpr int64_t kLine = 16;
    for (const std::span<const float> next : ahead) {
      const int64_t size = std::ssize(next), each = round_up(size / parts + 1, kLine);
      for (int64_t i = part * each; i < std::min(size, (part + 1) * each); i += kLine) {
        __builtin_prefetch(&next[i]);
      }
    }
  }

  template <int kLanes, int kRows>
  void run_taps(int64_t vector, int64_t row, int64_t tap) const {
    using F = Floats<kLanes>;
    const InnerOutputs outputs = columns[tap];
    if (outputs.first >= outputs.end) return;
    const int64_t channels = vectors.filters, channel = vectors.first_filter(vector);
    const int64_t gap = across.stride * channels, below = down.dilation * width * channels;
    const int64_t column = outputs.start + outputs.first * across.stride;
    const float* from =
        image + ((rows.start + row * down.dilation) * width + column) * channels + channel;
    const float* g = grad + outputs.first * channels + channel;
    typename F::Vector held[kRows] = {};
    for (int64_t i = 0; i < outputs.end - outputs.first; ++i) {
      const typename F::Vector factor = F::at(g + i * channels);
#pragma GCC unroll 3
      for (int k = 0; k < kRows; ++k) held[k] += factor * F::at(from + i * gap + k * below);
    }
#pragma GCC unroll 3
    for (int k = 0; k < kRows; ++k) {
      F::at(sums + ((vector * down.taps + row + k) * across.taps + tap) * kLanes) += held[k];
    }
  }

  FilterVectors vectors;
  Slide down, across;
  InnerTaps rows;
  const InnerOutputs* columns;  // For each tap across.
  int64_t width;
  const float *image, *grad;
  std::array<std::span<const float>, 2> ahead;  // Memory that the next row newly reads.
  float *sums, *bias_sums;
};

// A tap, and the output from which it reaches a pixel of x along one axis.
struct TapRange {
  int64_t tap, output;
};

// The taps that could reach `pixel`, in descending order of output. Outputs may be out of range.
std::vector<TapRange> reaches_of(const Slide& slide, int64_t pixel) {
  std::vector<TapRange> found;
  for (int64_t tap = 0; tap < slide.taps; ++tap) {
    const int64_t start = pixel + slide.pad_before - tap * slide.dilation;
    if (start % slide.stride == 0) found.push_back({tap, start / slide.stride});
  }
  return found;
}

// The gradient of x at pixels of one row that are a stride apart. The same taps reach them, from
// neighbouring outputs.
struct DepthwiseInputRow {
  template <int kLanes>
  void run() const {
    const int64_t inner = columns.empty() ? 0 : -columns.back().output;
    const int64_t outer = columns.empty() ? count : across.outputs - columns.front().output;
    cover_with_tiles<kLanes>(*this, count, std::max<int64_t>(inner, 0), std::min(outer, count));
  }

  template <int kLanes, int kPixels, int kVectors>
  void run_tile(int64_t pixel, int64_t vector) const {
    using F = Floats<kLanes>;
    constexpr int kSums = kPixels * kVectors;
    const int64_t channels = vectors.filters, gap = across.stride * channels;
    const int64_t filter_size = down.taps * across.taps * kLanes;
    int64_t channel[kVectors];
    typename F::Vector sums[kSums] = {};
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i) channel[i] = vectors.first_filter(vector + i);
    for (const TapRange& row : rows) {
      const int64_t line = row.output + rows_down;
      if (line < 0 || line >= down.outputs) continue;
      for (const TapRange& column : columns) {
        const int64_t output = column.output + pixel;
        if (kPixels == 1 && (output < 0 || output >= across.outputs)) continue;
        const float* factors =
            packed + vector * filter_size + (row.tap * across.taps + column.tap) * kLanes;
        const float* from = grad + (line * across.outputs + output) * channels;
#pragma GCC unroll 8
        for (int i = 0; i < kSums; ++i) {
          sums[i] += F::at(from + i / kVectors * channels + channel[i % kVectors]) *
                     F::at(factors + i % kVectors * filter_size);
        }
      }
    }
    float* const to = out + pixel * gap;
#pragma GCC unroll 8
    for (int i = 0; i < kSums; ++i) {
      F::at(to + i / kVectors * gap + channel[i % kVectors]) = sums[i];
    }
  }

  FilterVectors vectors;
  Slide down, across;
  std::span<const TapRange> rows;  // For the row `rows_down` strides above this one.
  int64_t rows_down;
  std::span<const TapRange> columns;  // For the first pixel.
  int64_t count;
  const float *packed, *grad;
  float* out;
};

// Both gradients, image by image, so that the second finds the result's gradient in the cache.
class DepthwiseBackward {
 public:
  DepthwiseBackward(KernelHost& host, const Convolution& conv, const Tensor& w)
      : conv_(conv), vectors_(conv.y.channels, 1), packed_(vectors_.pack(host, w)) {
    const std::array sizes{conv.x.height, conv.x.width};
    for (const int axis : {0, 1}) {
      for (int64_t pixel = 0; pixel < std::min(conv.slides[axis].stride, sizes[axis]); ++pixel) {
        reaches_[axis].push_back(reaches_of(conv.slides[axis], pixel));
      }
    }
    for (int64_t tap = 0; tap < conv.slides[1].taps; ++tap) {
      columns_.emplace_back(conv.slides[1], conv.x.width, tap);
    }
  }

  // The filters' sums are laid out as the packed filters are, and those of the bias follow.
  int64_t sums_size() const { return packed_.count() + vectors_.count * vectors_.lanes; }

  // The spans start at an image, and go on to the end of the batch.
  void add_to_sums(std::span<const float> grad, std::span<const float> x, float* sums) const {
    const auto& [down, across] = conv_.slides;
    const int64_t x_row = conv_.x.width * conv_.x.channels,
                  y_row = conv_.y.width * conv_.y.channels;
    const auto part = [](std::span<const float> all, int64_t first, int64_t count) {
      all = all.subspan(std::clamp<int64_t>(first, 0, std::ssize(all)));
      return all.first(std::min<int64_t>(count, std::ssize(all)));
    };
    for (int64_t row = 0; row < conv_.y.height; ++row) {
      const InnerTaps rows(down, conv_.x.height, row);
      const std::array ahead{
          part(grad, (row + 1) * y_row, y_row),
          part(x, (rows.start + down.extent()) * x_row, std::min(down.stride, down.taps) * x_row)};
      vectors_.run(DepthwiseFilterRow{vectors_, down, across, rows, columns_.data(), conv_.x.width,
                                      x.data(), grad.data() + row * y_row, ahead, sums,
                                      sums + packed_.count()});
    }
  }

  void write_dx(const float* grad, float* dx) const {
    const auto& [down, across] = conv_.slides;
    for (int64_t row = 0; row < conv_.x.height; ++row) {
      for (int64_t first = 0; first < std::ssize(reaches_[1]); ++first) {
        vectors_.run(DepthwiseInputRow{
            vectors_, down, across, reaches_[0][row % down.stride], row / down.stride,
            reaches_[1][first], ceil_div(conv_.x.width - first, across.stride),
            elements<float>(packed_), grad, dx + (row * conv_.x.width + first) * conv_.x.channels});
      }
    }
  }

  void unpack(const float* sums, float* dw, float* dbias) const {
    const int64_t taps = conv_.slides[0].taps * conv_.slides[1].taps, lanes = vectors_.lanes;
    for (int64_t vector = 0; vector < vectors_.count; ++vector) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const int64_t filter = vectors_.first_filter(vector) + lane;
        for (int64_t tap = 0; tap < taps && dw != nullptr; ++tap) {
          dw[filter * taps + tap] = sums[(vector * taps + tap) * lanes + lane];
        }
        if (dbias != nullptr) dbias[filter] = sums[packed_.count() + vector * lanes + lane];
      }
    }
  }

 private:
  const Convolution& conv_;
  FilterVectors vectors_;
  Tensor packed_;
  std::array<std::vector<std::vector<TapRange>>, 2> reaches_;
  std::vector<InnerOutputs> columns_;
};

}  // namespace

void convolve_depthwise(KernelHost& host, const Convolution& conv, const float* x, const Tensor& w,
                        const float* bias, float* y, Finish finish) {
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
      finish({row * row_size, row_size});
    }
  });
}

// Each piece has sums of its own, which are added in order.
void convolve_depthwise_backward(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                                 ConvGradients& out) {
  const DepthwiseBackward backward(host, conv, in.w);
  const float *grad = elements<float>(in.grad), *x = elements<float>(in.x);
  float* dx = elements_if_any<float>(out.x);
  const int64_t images = conv.x.count, stride = round_up(backward.sums_size(), 32);
  const double work = static_cast<double>(images * conv.y.image_size()) *
                      static_cast<double>(conv.slides[0].taps * conv.slides[1].taps) / 2;
  const int64_t pieces =
      std::max<int64_t>(std::min<int64_t>(images, std::min(work / (1 << 16), 16.0)), 1);
  Tensor all_sums = uninitialized(DType::kFloat32, {pieces, stride}, host.pool());
  float* sums = writable_elements<float>(all_sums);
  run_pieces(host, pieces, work / static_cast<double>(pieces), [&](int64_t piece, Workspace&) {
    const FlushDenormals flush;
    std::fill_n(sums + piece * stride, stride, 0);
    for (int64_t i = images * piece / pieces; i < images * (piece + 1) / pieces; ++i) {
      const float* g = grad + i * conv.y.image_size();
      if (out.w.has_value() || out.bias.has_value()) {
        backward.add_to_sums({g, grad + images * conv.y.image_size()},
                             {x + i * conv.x.image_size(), x + images * conv.x.image_size()},
                             sums + piece * stride);
      }
      if (dx != nullptr) backward.write_dx(g, dx + i * conv.x.image_size());
    }
  });
  add_rows(sums + stride, pieces - 1, stride, sums);
  backward.unpack(sums, elements_if_any<float>(out.w), elements_if_any<float>(out.bias));
}

}  // namespace sluice::dense
