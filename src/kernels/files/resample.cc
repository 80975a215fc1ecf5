#include "kernels/files/resample.h"

#include <algorithm>
#include <cmath>

#include "kernels/nn/register_tile.h"
#include "kernels/shape/walk.h"

namespace sluice {
namespace {

using dense::Floats;

// The number of output rows in one piece of work.
constexpr int64_t kBandRows = 64;
// About how many samples of a row one piece of work reads or writes, which keeps its scratch memory
// small. A piece reads more only if a single output pixel does.
constexpr int64_t kStripSamples = 4096;
// The number of samples of a row that are mixed in registers.
constexpr int64_t kTileWidth = 64;

// Computes a rectangle of one output image, as many rows at a time as a vector has lanes. It mixes
// source rows, transposes them so that a vector holds one sample of each row, mixes those vectors,
// and transposes back. So all the arithmetic is on whole vectors, however many channels there are.
//
// Bytes are mixed as floats and rounded once. Release 1.0 did so, and programs keep their results.
template <class T>
struct Band {
  template <int kLanes>
  void run() const {
    const int64_t old_samples = (strip.back().first + strip.back().count - left()) * channels;
    const int64_t new_samples = std::ssize(strip) * channels;
    const int64_t old_room = std::max(old_samples, kTileWidth) * kLanes;
    const int64_t new_room = std::max(new_samples, kTileWidth) * kLanes;
    Tensor room = uninitialized(DType::kFloat32, {old_room + new_room}, host.pool());
    float* old_columns = writable_elements<float>(room);
    float* new_columns = old_columns + old_room;
    // Its rows past the band's end, and its samples past a row's end, never reach the result.
    alignas(64) float tile[kLanes * kTileWidth] = {};

    for (int64_t top = 0; top < std::ssize(runs); top += kLanes) {
      const int64_t height = std::min<int64_t>(kLanes, std::ssize(runs) - top);
      in_tiles(old_samples, [&](int64_t at, int64_t count) {
        for (int64_t row = 0; row < height; ++row) {
          mix_rows(runs[top + row], at, count, tile + row * kTileWidth);
        }
        for (int64_t i = 0; i < count; i += kLanes) {
          transpose<kLanes>(tile + i, kTileWidth, old_columns + (at + i) * kLanes, kLanes);
        }
      });
      channels == 3 ? mix_columns<kLanes, 3>(old_columns, new_columns)
                    : mix_columns<kLanes, 1>(old_columns, new_columns);
      in_tiles(new_samples, [&](int64_t at, int64_t count) {
        for (int64_t i = 0; i < count; i += kLanes) {
          transpose<kLanes>(new_columns + (at + i) * kLanes, kLanes, tile + i, kTileWidth);
        }
        for (int64_t row = 0; row < height; ++row) {
          store(tile + row * kTileWidth, count, out + (top + row) * out_stride + at);
        }
      });
    }
  }

  int64_t left() const { return strip.front().first; }

  // The last tile overlaps the one before, so that only a very short row has a variable count.
  static void in_tiles(int64_t samples, const auto& visit) {
    if (samples < kTileWidth) return visit(0, samples);
    for (int64_t at = 0; at < samples; at += kTileWidth) {
      visit(std::min(at, samples - kTileWidth), kTileWidth);
    }
  }

  void mix_rows(const Taps::Run& run, int64_t at, int64_t count, float* mixed) const {
    const T* row = source + (run.first - rows.begin()) * stride + at;
    const float* weights = rows.weights(run);
    float sums[kTileWidth];
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) sums[i] = weights[0] * row[i];
    for (int64_t tap = 1; tap < run.count; ++tap) {
      row += stride;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) sums[i] += weights[tap] * row[i];
    }
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) mixed[i] = sums[i];
  }

  // Mixes kTogether channels of a pixel at a time.
  template <int kLanes, int kTogether>
  void mix_columns(const float* old_columns, float* new_columns) const {
    using F = Floats<kLanes>;
    const int64_t count = kTogether > 1 ? kTogether : channels;
    for (const Taps::Run& run : strip) {
      const float* weights = columns.weights(run);
      const float* pixel = old_columns + (run.first - left()) * count * kLanes;
      for (int64_t channel = 0; channel < count; channel += kTogether) {
        typename F::Vector sums[kTogether];
#pragma GCC unroll 3
        for (auto& sum : sums) sum = typename F::Vector{} + (std::integral<T> ? 0.5F : 0.0F);
        for (int64_t tap = 0; tap < run.count; ++tap) {
#pragma GCC unroll 3
          for (int i = 0; i < kTogether; ++i) {
            sums[i] += weights[tap] * F::at(pixel + (tap * count + channel + i) * kLanes);
          }
        }
#pragma GCC unroll 3
        for (int i = 0; i < kTogether; ++i) F::at(new_columns + i * kLanes) = sums[i];
        new_columns += kTogether * kLanes;
      }
    }
  }

  template <int kLanes>
  static void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
    dense::LaneSquare<kLanes> square;
    square.load_transposed(from, from_stride);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) Floats<kLanes>::at(to + i * to_stride) = square.rows[i];
  }

  static void store(const float* sums, int64_t count, T* to) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (std::integral<T>) {
        to[i] = static_cast<T>(std::min(static_cast<int32_t>(sums[i]), 255));
      } else {
        to[i] = sums[i];
      }
    }
  }

  KernelHost& host;
  const T* source;  // At the first row that any tap reads, and the strip's first source column.
  int64_t stride;
  int64_t channels;
  const Taps& rows;
  const Taps& columns;
  std::span<const Taps::Run> runs;   // The rectangle's rows.
  std::span<const Taps::Run> strip;  // Its columns.
  T* out;
  int64_t out_stride;
};

}  // namespace

Taps::Taps(int64_t from, int64_t to, bool nearest, int64_t first, int64_t count) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double reach = std::max(scale, 1.0);
  const auto most = count * (nearest ? 1 : static_cast<int64_t>(2 * reach) + 1);
  runs_.reserve(count);
  weights_.reserve(most);
  for (int64_t i = first; i < first + count; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * scale;
    const int64_t begin = nearest ? std::min(static_cast<int64_t>(centre), from - 1)
                                  : std::max<int64_t>(std::llround(centre - reach), 0);
    const int64_t end = nearest ? begin + 1 : std::min<int64_t>(std::llround(centre + reach), from);
    const Run& run = runs_.emplace_back(Run{begin, end - begin, weights_.size()});
    float total = 0;
    for (int64_t j = begin; j < end; ++j) {
      const double distance = std::abs(static_cast<double>(j) + 0.5 - centre) / reach;
      total += weights_.emplace_back(std::max(1 - distance, 0.0));
    }
    for (float& weight : std::span(weights_).subspan(run.weights)) weight /= total;
  }
}

Resampling::Resampling(const ImageSizes& from, const ImageSizes& to, bool nearest,
                       const ImageBox& box)
    : rows_(from.height(), to.height(), nearest, box.top, box.height),
      columns_(from.width(), to.width(), nearest, box.left, box.width) {}

ImageBox Resampling::source() const {
  return {rows_.begin(), columns_.begin(), rows_.end() - rows_.begin(),
          columns_.end() - columns_.begin()};
}

void Resampling::run(KernelHost& host, const ImagePart& part, Tensor& result) const {
  const ImageSizes held(part.pixels.shape()), made(result.shape());
  const int64_t channels = held.channels(), stride = held.width() * channels;
  const int64_t bands = (made.height() - 1) / kBandRows + 1;
  const int64_t shrink = (source().width - 1) / made.width() + 1;
  const int64_t strip_width = std::max<int64_t>(kStripSamples / (shrink * channels), 1);
  const int64_t strips = (made.width() - 1) / strip_width + 1;
  const int64_t pieces = held.images() * bands * strips, out_stride = made.width() * channels;
  const auto run_bands = [&]<class T>() {
    constexpr int64_t kSamplesPerOp = 4;
    const int64_t cost = (part.pixels.count() + result.count()) / (pieces * kSamplesPerOp) + 1;
    for_ranges(host, pieces, cost, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        const int64_t image = i / strips / bands, top = i / strips % bands * kBandRows;
        const int64_t left = i % strips * strip_width;
        const auto strip =
            std::span(columns_.runs()).subspan(left, std::min(strip_width, made.width() - left));
        const int64_t corner = (rows_.begin() - part.box.top) * stride +
                               (strip.front().first - part.box.left) * channels;
        const Band<T> band{
            host,
            elements<T>(part.pixels) + image * held.height() * stride + corner,
            stride,
            channels,
            rows_,
            columns_,
            std::span(rows_.runs()).subspan(top, std::min(kBandRows, made.height() - top)),
            strip,
            writable_elements<T>(result) + (image * made.height() + top) * out_stride +
                left * channels,
            out_stride};
        dense::run_in_lanes(band);
      }
    });
  };
  result.dtype() == DType::kFloat32 ? run_bands.operator()<float>()
                                    : run_bands.operator()<uint8_t>();
}

}  // namespace sluice
