// The product of two matrices, which matmul, gemm and linear are made of.
#pragma once

#include <cstdint>

#include "kernels/context.h"
#include "kernels/nn/tiled.h"

namespace sluice::dense {

// Row-major elements, read as they are or as their transpose.
template <class T>
struct Matrix {
  const T* data;
  int64_t stride;  // Between stored rows.
  bool transposed = false;

  Matrix t() const { return {data, stride, !transposed}; }
  const T* at(int64_t row, int64_t column) const {
    return transposed ? data + column * stride + row : data + row * stride + column;
  }
  Matrix from(int64_t row, int64_t column) const { return {at(row, column), stride, transposed}; }
};

// [rows, depth] times [depth, columns].
struct ProductSize {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// A rectangle of a product.
struct Tile {
  // In a result with rows of `width`, which starts at `first`.
  Stretches stretches(int64_t width, int64_t first = 0) const {
    if (columns == width) return {first + row * width, rows * width};
    return {first + row * width + column, columns, rows, width};
  }

  int64_t row;
  int64_t column;
  int64_t rows;
  int64_t columns;
};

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

// Sets one tile of `out` to that of a × b, or adds it, on the calling thread. `out` is the whole
// result, with `size.columns` elements to a row. For every numeric T; integers wrap.
template <class T>
void multiply(const ProductSize& size, const Tile& tile, Matrix<T> a, Matrix<T> b, T* out,
              bool add = false);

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
