#include "kernels/files/resample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>

#include "kernels/math/vectorize.h"
#include "kernels/shape/walk.h"

namespace sluice {
namespace {

// Each tap may be off by 1/256 of a level in fixed point, and the rows are rounded before the
// columns are mixed. Up to this scale, which has under 64 taps, the total error stays within one
// level.
constexpr int64_t kGreatestFixedScale = 30;
// The number of output rows that are computed together.
constexpr int64_t kBandRows = 64;
constexpr int64_t kBlockSide = 16;

// Some output rows of one image.
template <class T>
struct Band {
  const T* source;  // The first source pixel that any tap reads.
  int64_t stride;
  int64_t channels;
  const Taps& rows;
  const Taps& columns;
  std::span<const Taps::Run> runs;
  T* out;

  const T* first_row(const Taps::Run& run) const {
    return source + (run.first - rows.begin()) * stride;
  }
  int64_t old_samples() const { return (columns.end() - columns.begin()) * channels; }
  int64_t new_samples() const { return std::ssize(columns.runs()) * channels; }
};

// Rounds, if T is an integer. kChannels is 0 for any number.
template <int64_t kChannels, class T>
void mix_columns(const Band<T>& band, const float* row, T* out) {
  constexpr int64_t kTogether = std::max<int64_t>(kChannels, 1);
  const int64_t channels = kChannels > 0 ? kChannels : band.channels;
  for (const Taps::Run& run : band.columns.runs()) {
    const float* weights = band.columns.weights(run);
    const float* pixels = row + (run.first - band.columns.begin()) * channels;
    for (int64_t channel = 0; channel < channels; channel += kTogether) {
      std::array<float, kTogether> sums;
      sums.fill(std::integral<T> ? 0.5F : 0);
      for (int64_t tap = 0; tap < run.count; ++tap) {
        for (int64_t i = 0; i < kTogether; ++i) {
          sums[i] += weights[tap] * pixels[tap * channels + channel + i];
        }
      }
      for (const float sum : sums) {
        *out++ = static_cast<T>(std::integral<T> ? std::min(sum, 255.0F) : sum);
      }
    }
  }
}

// Mixes whole rows first, which vectorizes, and then the pixels of the one row that results.
template <class T>
void resample_in_floats(const Band<T>* band) {
  const int64_t samples = band->old_samples();
  std::vector<float> mixed(samples);
  float* sums = mixed.data();
  T* out = band->out;
  for (const Taps::Run& run : band->runs) {
    std::ranges::fill(mixed, 0.0F);
    for (int64_t tap = 0; tap < run.count; ++tap) {
      const T* row = band->first_row(run) + tap * band->stride;
      const float weight = band->rows.weights(run)[tap];
#pragma omp simd
      for (int64_t i = 0; i < samples; ++i) sums[i] += weight * row[i];
    }
    band->channels == 3 ? mix_columns<3>(*band, sums, out) : mix_columns<0>(*band, sums, out);
    out += band->new_samples();
  }
}

struct ByteRows {
  const uint8_t* first;
  int64_t stride;
  int64_t count;
  const uint16_t* weights;
};

// The weighted sum of 2 * kPairs bytes of each row. Sums are in 256ths of a level; taking the bytes
// in pairs saves widening them.
template <int kPairs>
void mix_pairs(const ByteRows& rows, int64_t at, uint8_t* out) {
  // Half a level for rounding, and what truncating each product loses on average.
  const auto start = static_cast<uint16_t>(128 + rows.count / 2);
  const auto scaled = [](uint16_t sample, uint16_t weight) {
    return static_cast<uint16_t>(uint32_t{sample} * weight >> 16);
  };
  uint16_t low[kPairs], high[kPairs], pairs[kPairs];
  for (int i = 0; i < kPairs; ++i) low[i] = high[i] = start;
  for (int64_t row = 0; row < rows.count; ++row) {
    const uint8_t* bytes = rows.first + row * rows.stride + at;
    const uint16_t weight = rows.weights[row];
#pragma omp simd
    for (int i = 0; i < kPairs; ++i) {
      uint16_t pair = 0;
      std::memcpy(&pair, bytes + 2 * i, sizeof pair);
      low[i] += scaled(pair << 8, weight);
      high[i] += scaled(pair & 0xFF00, weight);
    }
  }
#pragma omp simd
  for (int i = 0; i < kPairs; ++i) pairs[i] = (low[i] >> 8) | (high[i] & 0xFF00);
  std::memcpy(out + at, pairs, sizeof pairs);
}

// The last step overlaps the previous one, rather than running past the end.
template <int kPairs>
void mix_in_steps(const ByteRows& rows, int64_t length, uint8_t* out) {
  for (int64_t at = 0; at < length; at += 2 * kPairs) {
    mix_pairs<kPairs>(rows, std::min(at, length - 2 * kPairs), out);
  }
}

void mix_byte_rows(const ByteRows& rows, int64_t length, uint8_t* out) {
  if (length >= 64) return mix_in_steps<32>(rows, length, out);
  if (length >= 16) return mix_in_steps<8>(rows, length, out);
  for (int64_t at = 0; at < length; ++at) {
    uint32_t sum = 128 + rows.count / 2;
    for (int64_t row = 0; row < rows.count; ++row) {
      sum += uint32_t{rows.first[row * rows.stride + at]} * rows.weights[row] >> 8;
    }
    out[at] = sum >> 8;
  }
}

// Transposes kBlockSide x kBlockSide bytes with four perfect shuffles.
void transpose_block(const uint8_t* from, int64_t from_stride, uint8_t* to, int64_t to_stride) {
  using Row = uint8_t __attribute__((vector_size(kBlockSide)));
  Row rows[kBlockSide], shuffled[kBlockSide];
#pragma GCC unroll 16
  for (int i = 0; i < kBlockSide; ++i) std::memcpy(&rows[i], from + i * from_stride, sizeof(Row));
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
#pragma GCC unroll 8
    for (int i = 0; i < kBlockSide / 2; ++i) {
      const Row a = rows[i], b = rows[i + kBlockSide / 2];
      shuffled[2 * i] =
          __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      shuffled[2 * i + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13,
                                                    29, 14, 30, 15, 31);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kBlockSide; ++i) rows[i] = shuffled[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kBlockSide; ++i) std::memcpy(to + i * to_stride, &rows[i], sizeof(Row));
}

int64_t in_whole_blocks(int64_t count) {
  return (count + kBlockSide - 1) / kBlockSide * kBlockSide;
}

// Mixes rows, transposes them, mixes rows again and transposes back. So all the arithmetic is on
// long runs of bytes, however many channels there are.
void resample_in_fixed_point(const Band<uint8_t>* band) {
  const int64_t height = std::ssize(band->runs), tall = in_whole_blocks(height);
  const int64_t old_wide = in_whole_blocks(band->old_samples());
  const int64_t new_wide = in_whole_blocks(band->new_samples());
  // The padding up to whole blocks is uninitialized, and never reaches the result.
  const auto room = std::make_unique_for_overwrite<uint8_t[]>(
      kBlockSide * std::max(old_wide, new_wide) + tall * (old_wide + new_wide));
  uint8_t* old_columns = room.get();
  uint8_t* new_columns = old_columns + tall * old_wide;
  uint8_t* strip = new_columns + tall * new_wide;

  for (int64_t top = 0; top < height; top += kBlockSide) {
    for (int64_t row = 0; row < std::min(kBlockSide, height - top); ++row) {
      const Taps::Run& run = band->runs[top + row];
      mix_byte_rows({band->first_row(run), band->stride, run.count, band->rows.fixed_weights(run)},
                    band->old_samples(), strip + row * old_wide);
    }
    for (int64_t at = 0; at < old_wide; at += kBlockSide) {
      transpose_block(strip + at, old_wide, old_columns + at * tall + top, tall);
    }
  }
  const int64_t column_bytes = band->channels * tall;
  uint8_t* column = new_columns;
  for (const Taps::Run& run : band->columns.runs()) {
    const uint8_t* first = old_columns + (run.first - band->columns.begin()) * column_bytes;
    mix_byte_rows({first, column_bytes, run.count, band->columns.fixed_weights(run)}, column_bytes,
                  column);
    column += column_bytes;
  }
  const int64_t samples = band->new_samples();
  for (int64_t top = 0; top < height; top += kBlockSide) {
    for (int64_t at = 0; at < new_wide; at += kBlockSide) {
      transpose_block(new_columns + at * tall + top, tall, strip + at, new_wide);
    }
    for (int64_t row = 0; row < std::min(kBlockSide, height - top); ++row) {
      std::memcpy(band->out + (top + row) * samples, strip + row * new_wide, samples);
    }
  }
}

}  // namespace

Taps::Taps(int64_t from, int64_t to, bool nearest, int64_t first, int64_t count) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double reach = std::max(scale, 1.0);
  const auto most = count * (nearest ? 1 : static_cast<int64_t>(2 * reach) + 1);
  runs_.reserve(count);
  weights_.reserve(most);
  fixed_weights_.reserve(most);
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
    // Rounding the running sum keeps the errors from adding up.
    double sum = 0;
    int64_t given = 0;
    for (float& weight : std::span(weights_).subspan(run.weights)) {
      weight /= total;
      sum += weight;
      const auto due = std::min<int64_t>(static_cast<int64_t>(sum * (1 << 16)), UINT16_MAX);
      fixed_weights_.push_back(due - std::exchange(given, due));
    }
  }
}

Resampling::Resampling(const ImageSizes& from, const ImageSizes& to, bool nearest,
                       const ImageBox& box)
    : rows_(from.height(), to.height(), nearest, box.top, box.height),
      columns_(from.width(), to.width(), nearest, box.left, box.width),
      suits_fixed_point_(std::max(from.height() / to.height(), from.width() / to.width()) <=
                         kGreatestFixedScale) {}

ImageBox Resampling::source() const {
  return {rows_.begin(), columns_.begin(), rows_.end() - rows_.begin(),
          columns_.end() - columns_.begin()};
}

void Resampling::run(KernelHost& host, const ImagePart& part, Tensor& result) const {
  const ImageSizes held(part.pixels.shape()), made(result.shape());
  const int64_t channels = held.channels(), stride = held.width() * channels;
  const int64_t corner =
      (rows_.begin() - part.box.top) * stride + (columns_.begin() - part.box.left) * channels;
  const int64_t bands = (made.height() - 1) / kBandRows + 1;
  const auto run_bands = [&]<class T>(void (*resample)(const Band<T>*), int64_t samples_per_op) {
    const int64_t cost =
        (part.pixels.count() + result.count()) / (held.images() * bands * samples_per_op) + 1;
    for_ranges(host, held.images() * bands, cost, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        const int64_t image = i / bands, top = i % bands * kBandRows;
        const Band<T> band{
            elements<T>(part.pixels) + image * held.height() * stride + corner,
            stride,
            channels,
            rows_,
            columns_,
            std::span(rows_.runs()).subspan(top, std::min(kBandRows, made.height() - top)),
            writable_elements<T>(result) + (image * made.height() + top) * made.width() * channels};
        resample(&band);
      }
    });
  };
  if (result.dtype() == DType::kFloat32) {
    run_bands(vectorized<&resample_in_floats<float>>(), 1);
  } else if (suits_fixed_point_) {
    run_bands(vectorized<&resample_in_fixed_point>(), 4);
  } else {
    run_bands(vectorized<&resample_in_floats<uint8_t>>(), 1);
  }
}

}  // namespace sluice
