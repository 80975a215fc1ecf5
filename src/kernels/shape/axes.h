// Rules for axes and sizes. A size of -1 is unknown, so that one rule serves a kernel's `infer`
// and its `compute`. Each throws Error for what does not fit.
#pragma once

#include <bitset>
#include <span>

#include "base/fail.h"
#include "kernels/context.h"

namespace sluice {

using AxisSet = std::bitset<Shape::kMaxRank>;

// Returns the axis counted from 0; a negative `axis` counts from the end.
int checked_axis(int64_t axis, int rank);
// No axis may be named twice.
AxisSet checked_axes(std::span<const int64_t> axes, int rank);
// The axes that `bounds` bounds apply to, two per axis: the attribute `axes`, or else the first
// axes.
Shape bounded_axes(const CheckedAttributes& attrs, int rank, size_t bounds);
// A transpose's permutation: for each axis of the result, the axis of the operand.
Shape permutation_of(const CheckedAttributes& attrs, int rank);

// Returns the index counted from 0; a negative `index` counts from the end.
inline int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    fail("the index {} is out of range for a size of {}", index, size);
  }
  return index < 0 ? index + size : index;
}

inline bool sizes_match(int64_t a, int64_t b) { return a == b || a < 0 || b < 0; }

// As NumPy broadcasts.
Shape broadcast(const Shape& a, const Shape& b);
// The axes of `whole` along which `part` is repeated when it broadcasts to exactly that shape.
AxisSet repeated_axes(const Shape& whole, const Shape& part);

// The axes from `first` up to `last`.
Shape sub_shape(const Shape& shape, int first, int last);
// With `sizes` in the place of the axes from `first` up to `last`.
Shape splice(const Shape& shape, int first, int last, const Shape& sizes);

// A tensor seen as [outer, size, inner] around one axis.
struct AroundAxis {
  AroundAxis(const Shape& shape, int axis);

  int64_t outer;
  int64_t size;
  int64_t inner;
};

// The value of an integer argument if it is a literal.
std::optional<int64_t> literal_integer(const InferContext& context, size_t arg);

// A literal argument as a size, or -1 if it is not a literal or no tensor could have that size.
int64_t literal_size(const InferContext& context, size_t arg);

// The shape that the integer arguments from `first` on spell out. Inference leaves unknown a size
// that is not a literal, or that no tensor could have; the run reports the latter.
Shape shape_operands(const InferContext& context, int first);
Shape shape_operands(const KernelContext& context, int first);

// Any tensor of integers as INT64.
Tensor as_int64(const Tensor& integers);

}  // namespace sluice
