// Products so small that choosing a method and packing the factors would be most of the work.
#pragma once

#include <array>
#include <concepts>
#include <utility>

#include "kernels/nn/product.h"

namespace sluice::dense {

// All of b stays in registers. There is no bias and no ReLU.
template <class T, int kDepth, int kColumns>
void multiply_tiny(const Product<T>& p) {
  T b[kDepth][kColumns];
#pragma GCC unroll 16
  for (int i = 0; i < kDepth * kColumns; ++i) {
    b[i / kColumns][i % kColumns] = *p.b.at(i / kColumns, i % kColumns);
  }
  const int64_t along = p.a.transposed ? p.a.stride : 1;
  for (int64_t row = 0; row < p.size.rows; ++row) {
    const T* a = p.a.at(row, 0);
    T* out = p.out + row * p.out_stride;
#pragma GCC unroll 4
    for (int j = 0; j < kColumns; ++j) {
      T sum = p.add ? out[j] : 0;
#pragma GCC unroll 4
      for (int k = 0; k < kDepth; ++k) sum += a[k * along] * b[k][j];
      out[j] = sum;
    }
  }
}

template <class T>
using TinyProduct = void (*)(const Product<T>&);

// Returns null unless the product is tiny and T is a float type. `size` must not be empty.
template <class T>
TinyProduct<T> tiny_product(const ProductSize& size) {
  if constexpr (std::floating_point<T>) {
    constexpr int kMostSide = 4, kMostRows = 16;
    static constexpr auto kProducts = []<int... kI>(std::integer_sequence<int, kI...>) {
      return std::array{&multiply_tiny<T, kI / kMostSide + 1, kI % kMostSide + 1>...};
    }(std::make_integer_sequence<int, kMostSide * kMostSide>());
    if (size.rows <= kMostRows && size.depth <= kMostSide && size.columns <= kMostSide) {
      return kProducts[(size.depth - 1) * kMostSide + size.columns - 1];
    }
  }
  return nullptr;
}

}  // namespace sluice::dense
