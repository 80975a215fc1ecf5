#include "kernels/shape/walk.h"

#include <algorithm>

namespace sluice {

Strides dense_strides(const Shape& shape) {
  Strides strides{};
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Strides broadcast_strides(const Shape& shape, int rank) {
  const Strides dense = dense_strides(shape);
  Strides strides{};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1) strides[axis + rank - shape.rank()] = dense[axis];
  }
  return strides;
}

void for_ranges(KernelHost& host, int64_t count, int64_t cost,
                FunctionRef<void(int64_t, int64_t)> range) {
  // Some tens of microseconds: less would not repay waking a worker and warming its cache.
  constexpr int64_t kPieceWork = int64_t{1} << 17;
  if (count == 0) return;
  if (count * cost < 2 * kPieceWork || count == 1) return range(0, count);
  const int64_t each = std::max<int64_t>(kPieceWork / cost, 1);
  host.parallel_for((count + each - 1) / each, [&](int64_t piece, Workspace&) {
    range(piece * each, std::min(count, (piece + 1) * each));
  });
}

Walk::Walk(const Shape& shape, std::span<const Strides> operands) {
  sizes_[0] = 1;
  steps_[0].fill(1);
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    Offsets steps{};
    bool continues = rank_ > 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      steps[i] = operands[i][axis];
      continues = continues && steps[i] == steps_[rank_ - 1][i] * sizes_[rank_ - 1];
    }
    if (continues) {
      sizes_[rank_ - 1] *= shape[axis];
    } else {
      sizes_[rank_] = shape[axis];
      steps_[rank_++] = steps;
    }
  }
  rank_ = std::max(rank_, 1);
}

void Walk::rows(int64_t first, int64_t last, Visit visit) const {
  if (first >= last) return;
  std::array<int64_t, Shape::kMaxRank> index{};
  Offsets offsets{};
  const auto move = [&](int axis, int64_t by) {
    index[axis] += by;
#pragma GCC unroll 3
    for (int i = 0; i < kMaxOperands; ++i) offsets[i] += by * steps_[axis][i];
  };
  int64_t rest = first;
  for (int axis = 0; rest > 0; ++axis) {
    move(axis, rest % sizes_[axis]);
    rest /= sizes_[axis];
  }
  while (true) {
    const int64_t count = std::min(sizes_[0] - index[0], last - first);
    visit(first, offsets, count);
    first += count;
    // Whole rows that differ only along axis 1 need none of the carrying below.
    if (rank_ > 1 && index[0] == 0) {
      for (; count <= last - first && index[1] + 1 < sizes_[1]; first += count) {
        move(1, 1);
        visit(first, offsets, count);
      }
    }
    if (first == last) return;
    int axis = 0;
    do {
      move(axis, -index[axis]);
      ++axis;
    } while (index[axis] + 1 == sizes_[axis]);
    move(axis, 1);
  }
}

}  // namespace sluice
