// The product of FLOAT32 matrices.
//
// A block of b stays in the second-level cache while strips of a few rows of a pass over it. Items
// of a are broadcast one by one, so a is read in place; only b has to be in rows of vectors.
#include <algorithm>

#include "kernels/nn/common.h"
#include "kernels/nn/product.h"
#include "kernels/nn/product_loops.h"
#include "kernels/nn/scratch.h"
#include "kernels/nn/use_onednn.h"
#include "tensor/constant.h"

namespace sluice::dense {
namespace {

constexpr int64_t kBlockDepth = 256;       // In items.
constexpr int64_t kBlockItems = 64 << 10;  // Items of b: 256 KiB.
constexpr int64_t kBandRows = 48;

using FloatProduct = Product<float>;

struct ProductSpace {
  ScratchFloats a, b, turned;
};

// Cuts `whole` into the fewest parts of at most `most`, as equal as multiples of `unit` allow, and
// returns their size.
int64_t even_part(int64_t whole, int64_t most, int64_t unit) {
  return whole <= most ? whole : round_up(ceil_div(whole, ceil_div(whole, most)), unit);
}

class BlockedProduct {
 public:
  BlockedProduct(const FloatProduct& product, const ProductLoops& loops, ProductSpace& space)
      : p_(product), loops_(loops), space_(space), panel_(loops.lanes * loops.vectors) {}

  void run(TileDone done) {
    const auto [rows, columns, depth] = p_.size;
    const int64_t deep = even_part(depth, kBlockDepth * loops_.item_depth, 32);
    const int64_t wide =
        even_part(columns, kBlockItems / ceil_div(deep, loops_.item_depth), panel_);
    for (int64_t column = 0; column < columns; column += wide) {
      for (int64_t k = 0; k < depth; k += deep) {
        Tile band{0, column, 0, std::min(wide, columns - column)};
        const int64_t steps = std::min(deep, depth - k);
        const bool is_last = k + steps == depth;
        patch_.depth = ceil_div(steps, loops_.item_depth);
        patch_.add = p_.add || k > 0;
        patch_.relu = p_.relu && is_last;
        if (p_.panels == nullptr) {
          place_b(p_.b.from(k, column), steps, band.columns);
        } else {
          take_panels(k, column);
          next_block_ =
              is_last ? p_.panels + (column + wide) * p_.panel_depth : b_ + steps * panel_;
        }
        for (; band.row < rows; band.row += band.rows) {
          band.rows = std::min(kBandRows, rows - band.row);
          multiply_band(band, place_a(p_.a.from(band.row, k), band, steps), k == 0);
          if (is_last) done(band);
        }
      }
    }
  }

 private:
  bool rounds() const { return loops_.item_depth > 1; }

  void take_panels(int64_t k, int64_t column) {
    b_ = p_.panels + column * p_.panel_depth + k * panel_;
    patch_.b_stride = panel_;
    panel_step_ = p_.panel_depth;
  }

  // Rows that are far apart compete for a few sets of the cache, so they are packed if reused.
  void place_b(const Matrix<float>& b, int64_t steps, int64_t columns) {
    const bool is_compact = b.stride <= panel_ || steps * b.stride <= 8 << 10;
    if (!rounds() && !b.transposed && columns % loops_.lanes == 0 &&
        (is_compact || p_.size.rows <= kBandRows)) {
      b_ = b.data;
      patch_.b_stride = b.stride;
      panel_step_ = 1;
      return;
    }
    const int64_t stride = std::min(panel_, round_up(columns, loops_.lanes));
    float* packed = space_.b.take(round_up(columns, stride) * patch_.depth);
    for (int64_t j = 0; j < columns; j += panel_) {
      const int64_t width = std::min(panel_, columns - j);
      Packing packing{b.at(0, j), b.stride, steps, width, packed + j * patch_.depth, stride};
      if (b.transposed) std::swap(packing.rows, packing.columns);
      (b.transposed ? loops_.pack_turned : loops_.pack_across)(&packing);
    }
    b_ = packed;
    patch_.b_stride = stride;
    panel_step_ = patch_.depth;
  }

  const float* place_a(const Matrix<float>& a, const Tile& band, int64_t steps) {
    const bool is_scattered = a.transposed && a.stride > 64 && band.rows > ProductLoops::kMostRows;
    Matrix<float> items = a;
    if (rounds() || is_scattered) {
      items.stride = a.transposed ? kBandRows : round_up(patch_.depth, 16) | 16;
      float* packed = space_.a.take(items.stride * (a.transposed ? patch_.depth : band.rows));
      Packing packing{a.data, a.stride, band.rows, steps, packed, items.stride};
      if (a.transposed) std::swap(packing.rows, packing.columns);
      (a.transposed ? loops_.pack_across : loops_.pack_along)(&packing);
      items.data = packed;
    }
    patch_.a_down = items.transposed ? 1 : items.stride;
    patch_.a_along = items.transposed ? items.stride : 1;
    return items.data;
  }

  void multiply_band(const Tile& band, const float* a, bool is_first) {
    Patch patch = patch_;
    patch.out_stride = p_.out_stride;
    const int strips = static_cast<int>(ceil_div(band.rows, ProductLoops::kMostRows));
    const int least = static_cast<int>(band.rows) / strips,
              taller = static_cast<int>(band.rows) % strips;
    for (int64_t j = 0; j < band.columns; j += panel_) {
      patch.columns = std::min(panel_, band.columns - j);
      patch.b = b_ + j * panel_step_;
      patch.bias = is_first && p_.bias != nullptr ? p_.bias + band.column + j : nullptr;
      const int64_t vectors =
          patch.columns == panel_ ? loops_.vectors : ceil_div(patch.columns, loops_.lanes);
      // Packed weights come from memory, so the first band prefetches each panel ahead of its use.
      if (p_.panels != nullptr && band.row == 0) {
        patch.later = j + panel_ < band.columns ? patch.b + panel_ * panel_step_ : next_block_;
        patch.later_lines = ceil_div(panel_, strips);
      }
      for (int strip = 0, row = 0; strip < strips; ++strip) {
        const int height = least + (strip < taller ? 1 : 0);
        patch.a = a + row * patch.a_down;
        const bool is_cold = j == 0 && !rounds() && !p_.a.transposed;
        patch.a_ahead =
            is_cold && band.row + row + 2 * height <= p_.size.rows ? height * patch.a_down : 0;
        patch.out = p_.out + (band.row + row) * p_.out_stride + band.column + j;
        loops_.patch[height - 1][vectors - 1](&patch);
        if (patch.later_lines > 0) patch.later += patch.later_lines * patch.depth;
        row += height;
      }
    }
  }

  const FloatProduct& p_;
  const ProductLoops& loops_;
  ProductSpace& space_;
  const int64_t panel_;  // The columns of a whole patch.
  Patch patch_{};        // What the patches of one band share.
  const float* b_ = nullptr;
  const float* next_block_ = nullptr;
  int64_t panel_step_ = 0;  // Column j's panel starts at b_ + j * panel_step_.
};

// If one factor has only a few rows or columns, transposing the other would take longer than the
// product.
bool multiply_by_dots(const FloatProduct& p, const ProductLoops& loops) {
  const auto [rows, columns, depth] = p.size;
  const bool a_runs = !p.a.transposed || (p.a.stride == 1 && rows == 1);
  const bool b_runs = p.b.transposed || (p.b.stride == 1 && columns == 1);
  const int64_t few = depth >= 16 * loops.lanes ? 12 : 4;
  if (!a_runs || !b_runs || depth < loops.lanes || std::min(rows, columns) > few) return false;
  const Dots dots =
      rows <= columns
          ? Dots{p.a.data, p.a.stride, p.b.data, p.b.stride, p.size, p.out, p.out_stride, 1, p.add}
          : Dots{p.b.data, p.b.stride, p.a.data,     p.a.stride, {columns, rows, depth},
                 p.out,    1,          p.out_stride, p.add};
  loops.dots(&dots);
  return true;
}

// The transposed product reads b in place, but has to transpose a and the result.
bool is_better_turned(const FloatProduct& p, const ProductLoops& loops) {
  const auto [rows, columns, depth] = p.size;
  if (p.add || rows > 128 || columns < 16 || !p.b.transposed) return false;
  // Costs are in vector operations. Transposing a vector takes about as long as 8 multiplications.
  const int64_t padded = round_up(rows, loops.lanes);
  const int64_t multiplied = std::max(padded, 3 * loops.lanes / 2) * columns * depth;
  return multiplied + 8 * padded * (columns + (p.a.transposed ? 0 : depth)) <
         (rows + 8) * round_up(columns, loops.lanes) * depth;
}

void multiply_turned(const FloatProduct& p, const ProductLoops& loops, ProductSpace& space) {
  constexpr int64_t kMostColumns = 1024;
  const int64_t stride = round_up(p.size.rows, loops.lanes);
  for (int64_t column = 0; column < p.size.columns; column += kMostColumns) {
    const int64_t columns = std::min(kMostColumns, p.size.columns - column);
    float* turned = space.turned.take(columns * stride);
    const FloatProduct other{
        {columns, p.size.rows, p.size.depth}, p.b.from(0, column).t(), p.a.t(), turned, stride};
    BlockedProduct(other, loops, space).run([&](const Tile& tile) {
      const Packing back{turned + tile.row * stride + tile.column,
                         stride,
                         tile.rows,
                         tile.columns,
                         p.out + tile.column * p.out_stride + column + tile.row,
                         p.out_stride};
      loops.transpose(&back);
    });
  }
}

// If b is not transposed and the product is large, oneDNN is as fast or a little faster.
bool suits_onednn(const FloatProduct& p) {
  const auto [rows, columns, depth] = p.size;
  return !p.bfloat16 && !p.b.transposed && std::min({rows, columns, depth}) >= 64 &&
         rows * columns >= (1 << 23) / depth;
}

}  // namespace

bool is_worth_packing(const KernelHost& host, const Tensor& factor) {
  return !host.mixed_precision() && is_constant(factor) && !stays_in_file(factor);
}

// As [panel, depth, the panel's columns].
const float* packed_panels(const Tensor& factor, std::string_view form, int64_t depth,
                           int64_t columns, FunctionRef<Matrix<float>()> b) {
  return elements<float>(prepared(factor, form, [&] {
    const ProductLoops& loops = product_loops(false);
    const int64_t panel = loops.lanes * loops.vectors;
    const Matrix<float> from = b();
    Tensor packed = uninitialized(DType::kFloat32, {round_up(columns, panel), depth});
    for (int64_t j = 0; j < columns; j += panel) {
      Packing packing{from.at(0, j),
                      from.stride,
                      depth,
                      std::min(panel, columns - j),
                      writable_elements<float>(packed) + j * depth,
                      panel};
      if (from.transposed) std::swap(packing.rows, packing.columns);
      (from.transposed ? loops.pack_turned : loops.pack_across)(&packing);
    }
    return packed;
  }));
}

template <>
void multiply(const FloatProduct& p, Workspace& workspace, TileDone done) {
  const auto [rows, columns, depth] = p.size;
  if (rows == 0 || columns == 0) return;
  // Rounding pays only where each factor is used several times.
  const ProductLoops& loops = product_loops(p.bfloat16 && std::min({rows, columns, depth}) >= 16);
  if (p.panels != nullptr) return BlockedProduct(p, loops, workspace.get<ProductSpace>()).run(done);
  if (depth == 0) {
    for (int64_t i = 0; i < rows && !p.add; ++i)
      std::fill_n(p.out + i * p.out_stride, columns, 0.F);
  } else if (suits_onednn(p)) {
    use_onednn([&](const Onednn& onednn) {
      onednn.multiply({p.size.rows, p.size.columns, p.size.depth, p.a.data, p.a.stride,
                       p.a.transposed, p.b.data, p.b.stride, p.b.transposed, p.out, p.out_stride,
                       p.add});
    });
  } else if (!multiply_by_dots(p, loops)) {
    auto& space = workspace.get<ProductSpace>();
    if (!is_better_turned(p, loops)) return BlockedProduct(p, loops, space).run(done);
    multiply_turned(p, loops, space);
  }
  finish_rows(p.out, rows, columns, p.out_stride, p.bias, p.relu);
  done({0, 0, rows, columns});
}

}  // namespace sluice::dense
