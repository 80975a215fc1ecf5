// Computes a pixel by direct convolution, so that a NaN or an infinity affects only the windows
// that hold it.
#include <algorithm>
#include <cmath>

#include "kernels/nn/vector_math.h"
#include "kernels/nn/winograd_tiles.h"

namespace sluice::dense::winograd {
namespace {

struct PixelByDefinition {
  template <int kLanes>
  [[gnu::always_inline]] void run() const {
    run_with_width<kLanes>(*this, filters.count);
  }

  template <int kLanes, int kVectors>
  [[gnu::always_inline]] void run_width() const {
    using L = Lanes<kLanes>;
    const Images &in = grid.in, &out = grid.out;
    float* const results = y + ((image * out.height + row) * out.width + column) * out.channels;
    typename L::Vector all{};
    for (int i = 0; i < kVectors; ++i) all += L::at(results + filters.first_channel(i));
    if (std::isfinite(L::sum(all))) return;
    RegisterTile<kLanes, 1, kVectors> tile;
    tile.clear();
    for (int tap = 0; tap < 9; ++tap) {
      const int64_t down = row + tap / 3 - grid.top, across = column + tap % 3 - grid.left;
      if (down < 0 || down >= in.height || across < 0 || across >= in.width) continue;
      const float* pixel = x + ((image * in.height + down) * in.width + across) * in.channels;
      for (int64_t c = 0; c < in.channels; ++c) {
        tile.add(pixel + c, 0, panel + (c * 9 + (flipped ? 8 - tap : tap)) * kVectors * kLanes);
      }
    }
    for (int i = 0; i < kVectors; ++i) {
      if (bias != nullptr) tile.sums[i] += L::at(bias + filters.first_channel(i));
      L::at(results + filters.first_channel(i)) = tile.sums[i];
    }
  }

  const TileGrid& grid;
  const VectorRange& filters;
  int64_t image, row, column;
  bool flipped;
  const float *panel, *x, *bias;
  float* y;
};

}  // namespace

void redo_non_finite(const TileGrid& grid, TileRange tiles, const VectorRange& filters,
                     const float* panel, bool flipped, const float* x, const float* bias,
                     float* y) {
  TileCorner at(grid, tiles.first);
  for (int64_t tile = 0; tile < tiles.count; ++tile, at.advance(grid)) {
    const int64_t bottom = std::min(at.row + kSide, grid.out.height);
    const int64_t right = std::min(at.column + kSide, grid.out.width);
    for (int64_t row = at.row; row < bottom; ++row) {
      for (int64_t column = at.column; column < right; ++column) {
        run_natively(
            PixelByDefinition{grid, filters, at.image, row, column, flipped, panel, x, bias, y},
            filters.all.lanes);
      }
    }
  }
}

}  // namespace sluice::dense::winograd
