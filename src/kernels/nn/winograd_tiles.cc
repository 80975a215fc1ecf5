#include "kernels/nn/winograd_tiles.h"

#include <cmath>

#include "kernels/nn/vector_math.h"
#include "kernels/nn/winograd_line.h"

namespace sluice::dense::winograd {
namespace {

// Transforms squares of pixels to points: the tiles' inputs if kOfInput, and otherwise their
// outputs.
template <bool kOfInput>
struct IntoPoints {
  static constexpr int kSize = kOfInput ? kSpan : kSide;

  template <int kLanes>
  [[gnu::always_inline]] void run() const {
    const Images size = kOfInput ? grid.in : grid.out;
    const int64_t row_size = size.width * size.channels;
    TileCorner corner(grid, tiles.first);
    for (int64_t tile = 0; tile < tiles.count; ++tile, corner.advance(grid)) {
      const int64_t top = corner.row - (kOfInput ? grid.top : 0);
      const int64_t left = corner.column - (kOfInput ? grid.left : 0);
      const float* rows[kSize];
#pragma GCC unroll 6
      for (int i = 0; i < kSize; ++i) {
        const bool is_inside = top + i >= 0 && top + i < size.height;
        rows[i] = is_inside ? pixels + (corner.image * size.height + top + i) * row_size : zeros;
      }
      for (int64_t vector = 0; vector < vectors.count; ++vector) {
        const int64_t place = kOfInput ? vector * capacity + tile : tile * vectors.count + vector;
        transform<kLanes>(rows, left, size.width, size.channels, vectors.first_channel(vector),
                          to.data + place * kLanes, to.gap);
      }
    }
  }

  template <int kLanes>
  [[gnu::always_inline]] static void transform(const float* const* rows, int64_t left,
                                               int64_t width, int64_t channels, int64_t channel,
                                               float* out, int64_t gap) {
    using F = Floats<kLanes>;
    typename F::Vector columns[kSize][kSpan], line[kSize], points[kSpan];
#pragma GCC unroll 6
    for (int j = 0; j < kSize; ++j) {
      if (left + j < 0 || left + j >= width) {
#pragma GCC unroll 6
        for (int i = 0; i < kSpan; ++i) columns[j][i] = typename F::Vector{};
        continue;
      }
#pragma GCC unroll 6
      for (int i = 0; i < kSize; ++i) line[i] = F::at(rows[i] + ((left + j) * channels + channel));
      kOfInput ? Line<kLanes>::input(line, columns[j]) : Line<kLanes>::gradient(line, columns[j]);
    }
#pragma GCC unroll 6
    for (int i = 0; i < kSpan; ++i) {
#pragma GCC unroll 6
      for (int j = 0; j < kSize; ++j) line[j] = columns[j][i];
      kOfInput ? Line<kLanes>::input(line, points) : Line<kLanes>::gradient(line, points);
#pragma GCC unroll 6
      for (int j = 0; j < kSpan; ++j, out += gap) F::at(out) = points[j];
    }
  }

  const TileGrid& grid;
  TileRange tiles;
  const VectorRange& vectors;
  const float *pixels, *zeros;
  int64_t capacity;
  Points to;
};

// Applies a transform from kSpan values to kSize along both axes.
template <int kLanes, int kSize>
struct FromPoints {
  using F = Floats<kLanes>;

  [[gnu::always_inline]] FromPoints(const float* points, int64_t gap) {
    typename F::Vector line[kSpan];
#pragma GCC unroll 6
    for (int i = 0; i < kSpan; ++i) {
#pragma GCC unroll 6
      for (int j = 0; j < kSpan; ++j, points += gap) line[j] = F::at(points);
      transform(line, rows[i]);
    }
  }

  [[gnu::always_inline]] void column(int j, typename F::Vector* to) const {
    typename F::Vector line[kSpan];
#pragma GCC unroll 6
    for (int i = 0; i < kSpan; ++i) line[i] = rows[i][j];
    transform(line, to);
  }

  [[gnu::always_inline]] static void transform(const typename F::Vector* line,
                                               typename F::Vector* to) {
    kSize == kSide ? Line<kLanes>::output(line, to) : Line<kLanes>::sums(line, to);
  }

  typename F::Vector rows[kSpan][kSize];
};

struct IntoResults {
  template <int kLanes>
  [[gnu::always_inline]] void run() const {
    using F = Floats<kLanes>;
    const Images size = grid.out;
    const int64_t row_size = size.width * size.channels;
    // Every input pixel of a tile affects one of its corner outputs, so checking the corners finds
    // any NaN or infinity.
    typename Lanes<kLanes>::Vector corners{};
    TileCorner corner(grid, tiles.first);
    for (int64_t tile = 0; tile < tiles.count; ++tile, corner.advance(grid)) {
      const int64_t rows = size.height - corner.row, columns = size.width - corner.column;
      float* const first =
          y + (corner.image * size.height + corner.row) * row_size + corner.column * size.channels;
      for (int64_t vector = 0; vector < filters.count; ++vector) {
        const int64_t filter = filters.first_channel(vector);
        const FromPoints<kLanes, kSide> square(from.data + (tile * filters.count + vector) * kLanes,
                                               from.gap);
        typename F::Vector offset{}, line[kSide];
        if (bias != nullptr) offset = F::at(bias + filter);
#pragma GCC unroll 4
        for (int j = 0; j < kSide; ++j) {
          if (j >= columns) break;
          square.column(j, line);
          if (j == 0 || j == kSide - 1) corners += line[0] + line[kSide - 1];
#pragma GCC unroll 4
          for (int i = 0; i < kSide; ++i) {
            if (i < rows)
              F::at(first + i * row_size + j * size.channels + filter) = line[i] + offset;
          }
        }
      }
    }
    is_finite = std::isfinite(Lanes<kLanes>::sum(corners));
  }

  const TileGrid& grid;
  TileRange tiles;
  const VectorRange& filters;
  Points from;
  const float* bias;
  float* y;
  bool& is_finite;
};

struct IntoTaps {
  template <int kLanes>
  [[gnu::always_inline]] void run() const {
    using F = Floats<kLanes>;
    const int64_t width = filters.floats();
    for (int64_t input = 0; input < channels.floats(); ++input) {
      float* taps = panel + (channels.first_channel(input / kLanes) + input % kLanes) * 9 * width;
      for (int64_t at = 0; at < width; at += kLanes) {
        const FromPoints<kLanes, 3> square(sums.data + input * width + at, sums.gap);
#pragma GCC unroll 3
        for (int j = 0; j < 3; ++j) {
          typename F::Vector line[3];
          square.column(j, line);
#pragma GCC unroll 3
          for (int i = 0; i < 3; ++i) F::at(taps + (i * 3 + j) * width + at) = line[i];
        }
      }
    }
  }

  Points sums;
  const VectorRange &channels, &filters;
  float* panel;
};

struct FilterRow {
  template <int kLanes>
  [[gnu::always_inline]] void run() const {
    using F = Floats<kLanes>;
    const int64_t step = flipped ? -width : width, gap = to.gap;
    const float upper = kFilterRows[row][0], middle = kFilterRows[row][1],
                lower = kFilterRows[row][2];
    float* out = to.data;
    for (int64_t input = 0; input < inputs.floats(); ++input) {
      const int64_t channel = inputs.first_channel(input / kLanes) + input % kLanes;
      const bool is_repeated = channel < (inputs.first + input / kLanes) * kLanes;
      const float* taps = panel + (channel * 9 + (flipped ? 8 : 0)) * width;
      for (const float* end = taps + width; taps != end; taps += kLanes, out += kLanes) {
        typename F::Vector line[3] = {}, points[kSpan];
        if (!is_repeated) {
#pragma GCC unroll 3
          for (int j = 0; j < 3; ++j) {
            line[j] = upper * F::at(taps + j * step) + middle * F::at(taps + (3 + j) * step) +
                      lower * F::at(taps + (6 + j) * step);
          }
        }
        Line<kLanes>::filter(line, points);
#pragma GCC unroll 6
        for (int j = 0; j < kSpan; ++j) F::at(out + j * gap) = points[j];
      }
    }
  }

  const float* panel;
  VectorRange inputs;
  int64_t width;
  bool flipped;
  int row;
  Points to;
};

// Prefetches all of `ahead`, spread over `steps` calls of step().
class Fetching {
 public:
  Fetching(const Ahead& ahead, int64_t steps)
      : ahead_(ahead),
        each_{round_up(ceil_div(std::ssize(ahead[0]), steps), kLine),
              round_up(ceil_div(std::ssize(ahead[1]), steps), kLine)} {}

  [[gnu::always_inline]] void step() {
    for (const int side : {0, 1}) {
      const int64_t count = std::min(each_[side], std::ssize(ahead_[side]));
      for (int64_t i = 0; i < count; i += kLine) __builtin_prefetch(&ahead_[side][i], 0, 2);
      ahead_[side] = ahead_[side].subspan(count);
    }
  }

 private:
  static constexpr int64_t kLine = 16;

  Ahead ahead_;
  std::array<int64_t, 2> each_;
};

struct PointProducts {
  template <int kLanes>
  [[gnu::always_inline]] void run() const {
    run_with_width<kLanes>(*this, width);
  }

  template <int kLanes, int kVectors>
  [[gnu::always_inline]] void run_width() const {
    constexpr int kRows = std::min((kLanes == 16 ? 24 : 12) / kVectors, 12);
    constexpr int kWidth = kVectors * kLanes;
    static_assert(kTileStep % kRows == 0);
    Fetching fetching(ahead, points * ceil_div(tiles, kRows));
    for (int point = 0; point < points; ++point) {
      for (int64_t first = 0; first < tiles; first += kRows) {
        fetching.step();
        RegisterTile<kLanes, kRows, kVectors> tile;
        float* const out = to.at(point) + first * kWidth;
        inputs.first > 0 ? tile.load(out) : tile.clear();
        const float* factors = weights.at(point);
        for (int64_t vector = inputs.first; vector < inputs.first + inputs.count; ++vector) {
          const float* from = input.at(point) + (vector * capacity + first) * kLanes;
#pragma GCC unroll 2
          for (int lane = 0; lane < kLanes; ++lane, factors += kWidth) {
            tile.add(from + lane, kLanes, factors);
          }
        }
        tile.store(out);
      }
    }
  }

  int points;
  Points input, weights, to;
  VectorRange inputs;
  int64_t capacity, tiles, width;
  const Ahead& ahead;
};

struct PointCorrelations {
  template <int kLanes>
  [[gnu::always_inline]] void run() const {
    run_with_width<kLanes>(*this, width);
  }

  template <int kLanes, int kVectors>
  [[gnu::always_inline]] void run_width() const {
    constexpr int kRows = kVectors == 1 ? kLanes : kLanes == 16 && kVectors < 4 ? 8 : 4;
    constexpr int kWidth = kVectors * kLanes;
    Fetching fetching(ahead, kPoints * depth * kLanes / kRows);
    for (int point = 0; point < kPoints; ++point) {
      for (int64_t first = 0; first < depth * kLanes; first += kRows) {
        fetching.step();
        float* const out = sums.at(point) + first * kWidth;
        RegisterTile<kLanes, kRows, kVectors> tile;
        adds ? tile.load(out) : tile.clear();
        const float* from = input.at(point) + first / kLanes * capacity * kLanes + first % kLanes;
        const float* factors = gradient.at(point);
        for (int64_t i = 0; i < tiles; ++i) tile.add(from + i * kLanes, 1, factors + i * kWidth);
        tile.store(out);
      }
    }
  }

  Points input, gradient, sums;
  int64_t capacity, tiles, depth, width;
  bool adds;
  const Ahead& ahead;
};

}  // namespace

// Tiles advance through memory one row of tiles at a time, so this looks a whole row further ahead.
Ahead ahead_of(const TileGrid& grid, TileRange tiles, const float* x, const float* y) {
  const auto part = [&](const Images& size, const float* all) {
    const int64_t count = size.count * size.image_size();
    const double each = static_cast<double>(count) / static_cast<double>(grid.count());
    const auto offset = [&](int64_t blocks) {
      const int64_t tile = tiles.first + blocks * tiles.count + grid.across;
      return std::min(static_cast<int64_t>(static_cast<double>(tile) * each), count);
    };
    return std::span(all + offset(1), all + offset(2));
  };
  return {part(grid.in, x), part(grid.out, y)};
}

void transform_input(const TileGrid& grid, TileRange tiles, const VectorRange& channels,
                     const float* x, const float* zeros, int64_t capacity, Points to) {
  run_natively(IntoPoints<true>{grid, tiles, channels, x, zeros, capacity, to}, channels.all.lanes);
}

void transform_filters(const float* panel, const VectorRange& inputs, const VectorRange& filters,
                       bool flipped, int row, Points to) {
  run_natively(FilterRow{panel, inputs, filters.floats(), flipped, row, to}, inputs.all.lanes);
}

void multiply_points(int points, Points input, int64_t capacity, int64_t tiles,
                     const VectorRange& inputs, Points weights, const VectorRange& filters,
                     Points to, const Ahead& ahead) {
  run_natively(
      PointProducts{points, input, weights, to, inputs, capacity, tiles, filters.count, ahead},
      inputs.all.lanes);
}

bool transform_output(const TileGrid& grid, TileRange tiles, const VectorRange& filters,
                      Points from, const float* bias, float* y) {
  bool is_finite = true;
  run_natively(IntoResults{grid, tiles, filters, from, bias, y, is_finite}, filters.all.lanes);
  return is_finite;
}

void transform_gradient(const TileGrid& grid, TileRange tiles, const VectorRange& filters,
                        const float* grad, const float* zeros, Points to) {
  run_natively(IntoPoints<false>{grid, tiles, filters, grad, zeros, 0, to}, filters.all.lanes);
}

void correlate_points(Points input, int64_t capacity, int64_t tiles, const VectorRange& channels,
                      Points gradient, const VectorRange& filters, bool adds, Points sums,
                      const Ahead& ahead) {
  run_natively(PointCorrelations{input, gradient, sums, capacity, tiles, channels.count,
                                 filters.count, adds, ahead},
               filters.all.lanes);
}

void transform_sums(Points sums, const VectorRange& channels, const VectorRange& filters,
                    float* panel) {
  run_natively(IntoTaps{sums, channels, filters, panel}, filters.all.lanes);
}

}  // namespace sluice::dense::winograd
