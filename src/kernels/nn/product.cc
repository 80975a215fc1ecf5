#include "kernels/nn/product.h"

#include <algorithm>

#include "kernels/nn/common.h"
#include "kernels/nn/fused.h"
#include "kernels/nn/pieces.h"
#include "tensor/arithmetic.h"

namespace sluice::dense {
namespace {

template <class T>
void multiply_by_loops(const ProductSize& size, Matrix<T> a, Matrix<T> b, T* out, int64_t stride) {
  using arithmetic::add, arithmetic::mul;
  for (int64_t i = 0; i < size.rows; ++i, out += stride) {
    if (b.transposed) {
      for (int64_t j = 0; j < size.columns; ++j) {
        const T* column = b.at(0, j);
        T sum = out[j];
        for (int64_t k = 0; k < size.depth; ++k) sum = add(sum, mul(*a.at(i, k), column[k]));
        out[j] = sum;
      }
      continue;
    }
    for (int64_t k = 0; k < size.depth; ++k) {
      const T factor = *a.at(i, k);
      const T* row = b.at(k, 0);
#pragma omp simd
      for (int64_t j = 0; j < size.columns; ++j) out[j] = add(out[j], mul(factor, row[j]));
    }
  }
}

}  // namespace

// Each cut packs an operand once more, so the more tiles there are, the larger they must stay.
Tiling::Tiling(const ProductSize& size) : size_(size), rows_(size.rows), columns_(size.columns) {
  if (rows_ == 0 || columns_ == 0) return;
  for (int64_t tiles = 1;; tiles *= 2) {
    const int64_t least_side = tiles == 1 ? 32 : tiles < 4 ? 256 : tiles < 16 ? 512 : 1024;
    // Whole rows are written faster, so they are cut first unless the tile would be very flat.
    const bool by_rows =
        rows_ >= std::min(columns_, std::max({least_side, columns_ / 4, int64_t{256}}));
    // With only two tiles, a worker that starts late would find no work. With few rows, cutting
    // again is cheap, since they are quick to reread.
    const bool is_flat_pair = tiles == 2 && rows_ < 256 && columns_ >= 128;
    int64_t& side = by_rows && !is_flat_pair ? rows_ : columns_;
    if ((side < least_side && !is_flat_pair) || work() <= (tiles == 1 ? 1 << 15 : 1 << 19)) break;
    side = round_up(ceil_div(side, 2), 16);
  }
  down_ = ceil_div(size.rows, rows_);
  across_ = ceil_div(size.columns, columns_);
}

// A worker reads the whole of one factor, so the larger one is cut.
Tiling::Tiling(const ProductSize& size, int workers)
    : size_(size), rows_(size.rows), columns_(size.columns) {
  constexpr double kLeastWork = 1 << 13, kMostWork = 1 << 24;
  constexpr int64_t kRowUnit = 6;
  const double whole = work() * static_cast<double>(rows_ + 4) / static_cast<double>(rows_);
  const double shares = workers > 1 ? std::min(4.0 * workers, whole / kLeastWork) : 1;
  auto tiles = static_cast<int64_t>(std::max({shares, whole / kMostWork, 1.0}));
  if (tiles > workers) tiles -= tiles % workers;
  const int64_t units = ceil_div(columns_, kPanelUnit);
  int64_t across = columns_ > 2 * rows_ ? std::min(tiles, units) : 1;
  if (across > workers) across -= across % workers;
  columns_ = std::min(columns_, ceil_div(units, across) * kPanelUnit);
  across_ = ceil_div(size.columns, columns_);
  const int64_t down =
      std::clamp<int64_t>(tiles / across_, 1, std::max<int64_t>(rows_ / 24, workers));
  rows_ = std::min(rows_, round_up(ceil_div(rows_, down), kRowUnit));
  down_ = ceil_div(size.rows, rows_);
}

double Tiling::work() const {
  return static_cast<double>(rows_) * static_cast<double>(columns_) *
         static_cast<double>(size_.depth) / 16;
}

Tile Tiling::operator[](int64_t index) const {
  const int64_t row = index / across_ * rows_;
  const int64_t column = index % across_ * columns_;
  return {row, column, std::min(rows_, size_.rows - row),
          std::min(columns_, size_.columns - column)};
}

std::shared_ptr<const Kernel> transposing_kernel(const Kernel& product) {
  auto kernel = std::make_shared<Kernel>(product);
  for (const char* name : {"transA", "transB", "transY"}) {
    if (std::ranges::count(kernel->attrs, name, &AttributeSpec::name) > 0) continue;
    kernel->attrs.push_back({name, AttributeKind::kInt});
  }
  return kernel;
}

template <class T>
void multiply(const Product<T>& p, Workspace& /*workspace*/, TileDone done) {
  const auto [rows, columns, depth] = p.size;
  for (int64_t i = 0; i < rows && !p.add; ++i) std::fill_n(p.out + i * p.out_stride, columns, T{});
  if (depth > 0) multiply_by_loops(p.size, p.a, p.b, p.out, p.out_stride);
  if constexpr (std::floating_point<T>)
    finish_rows(p.out, rows, columns, p.out_stride, p.bias, p.relu);
  done({0, 0, rows, columns});
}

template void multiply(const Product<uint8_t>&, Workspace&, TileDone);
template void multiply(const Product<int32_t>&, Workspace&, TileDone);
template void multiply(const Product<int64_t>&, Workspace&, TileDone);
template void multiply(const Product<double>&, Workspace&, TileDone);

}  // namespace sluice::dense
