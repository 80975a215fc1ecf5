// Visits the elements of several tensors in step, whatever their strides.
#pragma once

#include <array>
#include <span>

#include "base/function_ref.h"
#include "kernels/context.h"

namespace sluice {

// For each axis, how many elements lie between one index and the next.
using Strides = std::array<int64_t, Shape::kMaxRank>;

Strides dense_strides(const Shape& shape);
// For reading a dense tensor as if it were broadcast to `rank` axes.
Strides broadcast_strides(const Shape& shape, int rank);

// Parts of a tensor, in its row-major order: `rows` times `count` elements, `stride` apart.
struct Stretches {
  int64_t first;
  int64_t count;
  int64_t rows = 1;
  int64_t stride = 0;
};

// Calls `range(first, last)` on pieces that cover [0, count), on several workers if there is enough
// work, at `cost` element operations for each. The pieces depend on `count` and `cost` alone.
void for_ranges(KernelHost& host, int64_t count, int64_t cost,
                FunctionRef<void(int64_t first, int64_t last)> range);

// Multiplies the cost of moving an image's channels. Convolutions leave its pixels in the caches of
// several workers, so it pays to parallelize much smaller copies than usual.
inline constexpr int64_t kChannelsCost = 32;

// The row-major order of a shape, as rows that are as long as the operands' strides allow.
class Walk {
 public:
  static constexpr int kMaxOperands = 3;
  using Offsets = std::array<int64_t, kMaxOperands>;
  // `position` counts the elements before the row; `offsets` is where it starts in each operand.
  using Visit = FunctionRef<void(int64_t position, const Offsets& offsets, int64_t count)>;

  Walk(const Shape& shape, std::span<const Strides> operands);

  int rank() const { return rank_; }
  // Axis 0 runs along a row, and axis 1 from one row to the next.
  int64_t size(int axis) const { return sizes_[axis]; }
  const Offsets& steps(int axis) const { return steps_[axis]; }

  // Visits the rows, or parts of rows, that hold the positions from `first` up to `last`.
  void rows(int64_t first, int64_t last, Visit visit) const;

 private:
  int rank_ = 0;
  std::array<int64_t, Shape::kMaxRank> sizes_;
  std::array<Offsets, Shape::kMaxRank> steps_;
};

}  // namespace sluice
