// Winograd's F(4 x 4, 3 x 3) gives a tile of 4 x 4 results from 36 products where the definition
// takes 144 (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks"). These are its
// steps, on the calling thread. Each of a tile's 36 points has a matrix product of its own.
#pragma once

#include <array>
#include <span>

#include "kernels/nn/filter_panels.h"
#include "kernels/nn/window.h"

namespace sluice::dense::winograd {

inline constexpr int kSide = 4;          // The side of an output tile.
inline constexpr int kSpan = kSide + 2;  // The side of an input tile, and of its transform.
inline constexpr int kPoints = kSpan * kSpan;
// The products work on this many tiles at once, or on a divisor of it. Buffers are sized for it.
inline constexpr int64_t kTileStep = 24;

// The tiles that cover channels-last results, image by image and row by row.
struct TileGrid {
  TileGrid(const Images& in, const Images& out, int64_t top, int64_t left)
      : in(in),
        out(out),
        top(top),
        left(left),
        down(ceil_div(out.height, kSide)),
        across(ceil_div(out.width, kSide)) {}

  int64_t count() const { return out.count * down * across; }

  Images in, out;
  int64_t top, left;  // The padding, which may be negative.
  int64_t down, across;
};

struct TileRange {
  int64_t first, count;
};

// The position of a tile's top-left output pixel.
struct TileCorner {
  TileCorner(const TileGrid& grid, int64_t tile)
      : image(tile / grid.across / grid.down),
        row(tile / grid.across % grid.down * kSide),
        column(tile % grid.across * kSide) {}

  void advance(const TileGrid& grid) {
    column += kSide;
    if (column < grid.out.width) return;
    column = 0;
    row += kSide;
    if (row < grid.out.height) return;
    row = 0;
    ++image;
  }

  int64_t image, row, column;
};

// A matrix for each point.
struct Points {
  // Matrices lie an odd number of cache lines apart, so that one tile's points fall into different
  // cache sets.
  static int64_t gap_for(int64_t floats) { return round_up(floats, 32) + 16; }

  float* at(int64_t point) const { return data + point * gap; }

  float* data;
  int64_t gap;
};

// Some vectors of a tensor's channels.
struct VectorRange {
  static VectorRange whole(const Panels& all) { return {all, 0, all.vectors}; }
  static VectorRange panel(const Panels& all, int64_t panel) {
    return {all, all.first_vector(panel), all.width(panel)};
  }
  int64_t first_channel(int64_t i) const { return all.first_channel(first + i); }
  int64_t floats() const { return count * all.lanes; }

  Panels all;
  int64_t first, count;
};

// What later tiles will read and write. The transforms stride across pixels, which the hardware
// prefetcher does not follow, so the products prefetch this memory a little at a time.
using Ahead = std::array<std::span<const float>, 2>;
Ahead ahead_of(const TileGrid& grid, TileRange tiles, const float* x, const float* y);

// Writes [vector, tile, lane], with room for `capacity` tiles. `zeros` is as long as a row of x.
void transform_input(const TileGrid& grid, TileRange tiles, const VectorRange& channels,
                     const float* x, const float* zeros, int64_t capacity, Points to);

// Writes one row of six points as [input, vector, lane], from a panel of pack_filters(). Inputs
// are counted in whole vectors, and those that the last one repeats get zeros.
void transform_filters(const float* panel, const VectorRange& inputs, const VectorRange& filters,
                       bool flipped, int row, Points to);

// Multiplies the first `points` matrices of `input` and `weights`, which gives [tile, vector,
// lane]. Adds to `to`, unless `inputs` starts at the first input channel.
void multiply_points(int points, Points input, int64_t capacity, int64_t tiles,
                     const VectorRange& inputs, Points weights, const VectorRange& filters,
                     Points to, const Ahead& ahead);

// `bias` may be null. Returns false if a NaN or an infinity may have reached the results.
bool transform_output(const TileGrid& grid, TileRange tiles, const VectorRange& filters,
                      Points from, const float* bias, float* y);

// The transforms spread a NaN or an infinity over a whole tile. This recomputes the non-finite
// pixels by direct convolution, from a panel of pack_filters().
void redo_non_finite(const TileGrid& grid, TileRange tiles, const VectorRange& filters,
                     const float* panel, bool flipped, const float* x, const float* bias, float* y);

// The functions below are the transposes of those steps, and give the weights' gradient.

// Writes [tile, vector, lane]. `zeros` is as long as a row of `grad`.
void transform_gradient(const TileGrid& grid, TileRange tiles, const VectorRange& filters,
                        const float* grad, const float* zeros, Points to);

// Sets [input, vector, lane] to the sums over the tiles, or adds them.
void correlate_points(Points input, int64_t capacity, int64_t tiles, const VectorRange& channels,
                      Points gradient, const VectorRange& filters, bool adds, Points sums,
                      const Ahead& ahead);

// Writes these channels' part of a panel, as pack_filters() lays it out.
void transform_sums(Points sums, const VectorRange& channels, const VectorRange& filters,
                    float* panel);

}  // namespace sluice::dense::winograd
