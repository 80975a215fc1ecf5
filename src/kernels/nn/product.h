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

  int64_t count() const { return down_ * across_; }
  // Of one tile, in vector operations.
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
    return own;
  }

  ProductSize size;
  Matrix<T> a;
  Matrix<T> b;
  T* out;
  int64_t out_stride;
  bool add = false;         // To what `out` holds.
  const T* bias = nullptr;  // One for each column.
  bool relu = false;
  bool bfloat16 =
      false;  // Lets FLOAT32 factors be rounded. Only for KernelHost::mixed_precision().
};

// Told of each rectangle of the result as it is complete, while that is still in the cache.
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

// Only one tile of the product. `done` is given places in the whole.
template <class T>
void multiply(const Product<T>& product, const Tile& tile, Workspace& workspace, TileDone done) {
  multiply(product.part(tile), workspace, [&](const Tile& part) {
    done({tile.row + part.row, tile.column + part.column, part.rows, part.columns});
  });
}

// Whether the attribute is there and set: see transposing_kernel() in fused.h.
inline bool is_transposed(const Attrs& attrs, std::string_view name) {
  return attrs.has(name) && attrs.flag(name);
}

// With its last two axes exchanged, if `transposed`.
inline Shape transposed_if(bool transposed, Shape shape) {
  if (transposed) std::swap(shape[shape.rank() - 2], shape[shape.rank() - 1]);
  return shape;
}

}  // namespace sluice::dense
