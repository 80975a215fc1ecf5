// The product of two matrices, which matmul, gemm and linear are made of.
#pragma once

#include <cstdint>

#include "kernels/context.h"
#include "kernels/nn/matrix.h"
#include "kernels/nn/tiled.h"

namespace sluice::dense {

// How a product is cut for the workers.
class Tiling {
 public:
  explicit Tiling(const ProductSize& size);
  // For a factor b that is packed already. The result is then bit-identical for any tiling.
  Tiling(const ProductSize& size, int workers);

  int64_t count() const { return down_ * across_; }
  // The work of one tile, in vector operations.
  double work() const;
  Tile operator[](int64_t index) const;

 private:
  ProductSize size_;
  int64_t rows_;
  int64_t columns_;
  int64_t down_ = 0;
  int64_t across_ = 0;
};

template <class T>
struct Product {
  Product part(const Tile& tile) const {
    Product own = *this;
    own.size = {tile.rows, tile.columns, size.depth};
    own.a = a.from(tile.row, 0);
    own.b = b.from(0, tile.column);
    own.out += tile.row * out_stride + tile.column;
    if (bias != nullptr) own.bias += tile.column;
    if (panels != nullptr) own.panels += tile.column * panel_depth;
    return own;
  }

  ProductSize size;
  Matrix<T> a;
  Matrix<T> b;
  T* out;
  int64_t out_stride;
  bool add = false;         // Adds to `out` instead of overwriting it.
  const T* bias = nullptr;  // One for each column.
  bool relu = false;
  bool bfloat16 =
      false;  // Lets FLOAT32 factors be rounded. Only for KernelHost::mixed_precision().
  // If set, b is read from here: see packed_panels(). A part begins at a multiple of kPanelUnit.
  const T* panels = nullptr;
  int64_t panel_depth = 0;
};

inline constexpr int64_t kPanelUnit = 64;

// Whether products with this factor should read it from packed_panels().
bool is_worth_packing(const KernelHost& host, const Tensor& factor);
// Packs the matrix `b` in the order in which a product reads it. `b` must depend only on the
// constant `factor` and on `form`; the constant caches the result.
const float* packed_panels(const Tensor& factor, std::string_view form, int64_t depth,
                           int64_t columns, FunctionRef<Matrix<float>()> b);

// For a product whose b is the whole of `factor`. If `factor` is a constant, the product may use
// its packed form.
template <class T>
Tiling prepare_product(const KernelHost& host, const Tensor& factor, Product<T>& product) {
  if constexpr (std::same_as<T, float>) {
    const auto [rows, columns, depth] = product.size;
    // A few rows are faster as dot products with stored rows.
    const bool suits_dots = product.b.transposed && rows <= 3;
    if (rows > 0 && columns >= 8 && depth > 0 && !suits_dots && is_worth_packing(host, factor)) {
      product.panels = packed_panels(factor, product.b.transposed ? "turned panels" : "panels",
                                     depth, columns, [&] { return product.b; });
      product.panel_depth = depth;
      return {product.size, host.workers()};
    }
  }
  return Tiling(product.size);
}

// Called for each rectangle of the result once it is complete, while it is still in the cache.
using TileDone = FunctionRef<void(const Tile&)>;

// On the calling thread. For every numeric T; integers wrap.
template <class T>
void multiply(const Product<T>& product, Workspace& workspace, TileDone done);
template <>
void multiply(const Product<float>& product, Workspace& workspace, TileDone done);

template <class T>
void multiply(const Product<T>& product, Workspace& workspace) {
  multiply(product, workspace, [](const Tile&) {});
}

// Computes one tile of the product. `done` gets coordinates in the whole result.
template <class T>
void multiply(const Product<T>& product, const Tile& tile, Workspace& workspace, TileDone done) {
  multiply(product.part(tile), workspace, [&](const Tile& part) {
    done({tile.row + part.row, tile.column + part.column, part.rows, part.columns});
  });
}

// Whether the attribute is there and set: see transposing_kernel() in fused.h.
inline bool is_transposed(const CheckedAttributes& attrs, std::string_view name) {
  return attrs.has(name) && attrs.flag(name);
}

// With its last two axes exchanged, if `transposed`.
inline Shape transposed_if(bool transposed, Shape shape) {
  if (transposed) std::swap(shape[shape.rank() - 2], shape[shape.rank() - 1]);
  return shape;
}

}  // namespace sluice::dense
