#pragma once

#include <cstdint>

#include "kernels/shape/walk.h"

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
  // The tile's elements in a result that starts at `first` and has rows of `width`.
  Stretches stretches(int64_t width, int64_t first = 0) const {
    if (columns == width) return {first + row * width, rows * width};
    return {first + row * width + column, columns, rows, width};
  }

  int64_t row;
  int64_t column;
  int64_t rows;
  int64_t columns;
};

}  // namespace sluice::dense
