#include "kernels/shape/axes.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/limits.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// `shape` is a real tensor's, so no product of its sizes can overflow.
int64_t count_between(const Shape& shape, int first, int last) {
  return std::accumulate(shape.begin() + first, shape.begin() + last, int64_t{1},
                         std::multiplies<>());
}

}  // namespace

int checked_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("there is no axis {} in a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

AxisSet checked_axes(std::span<const int64_t> axes, int rank) {
  if (rank > Shape::kMaxRank) fail("a tensor may have at most {} dimensions", Shape::kMaxRank);
  AxisSet set;
  for (const int64_t given : axes) {
    const int axis = checked_axis(given, rank);
    if (set[axis]) fail("axis {} is named twice", axis);
    set[axis] = true;
  }
  return set;
}

Shape permutation_of(const CheckedAttributes& attrs, int rank) {
  const std::span<const int64_t> given = attrs.integers("perm");
  if (!given.empty() && static_cast<int>(checked_axes(given, rank).count()) != rank) {
    fail("perm must name each of the {} axes", rank);
  }
  Shape order;
  for (int axis = 0; axis < rank; ++axis) {
    order.push_back(given.empty() ? rank - 1 - axis : checked_axis(given[axis], rank));
  }
  return order;
}

Shape bounded_axes(const CheckedAttributes& attrs, int rank, size_t bounds) {
  const std::span<const int64_t> given = attrs.integers("axes");
  checked_axes(given, rank);
  if (bounds % 2 != 0 || (!given.empty() && bounds != 2 * given.size())) {
    fail("it takes two bounds for each axis, but is given {}", bounds);
  }
  Shape axes;
  for (size_t i = 0; i < bounds / 2; ++i) {
    axes.push_back(checked_axis(given.empty() ? static_cast<int64_t>(i) : given[i], rank));
  }
  return axes;
}

Shape broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = result[axis + result.rank() - shorter.rank()];
    const int64_t other = shorter[axis];
    if (other == 1) continue;
    if (size == 1 || size < 0) {
      size = other;
    } else if (!sizes_match(size, other)) {
      fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
  }
  return result;
}

AxisSet repeated_axes(const Shape& whole, const Shape& part) {
  const int missing = whole.rank() - part.rank();
  bool fits = missing >= 0;
  AxisSet axes;
  for (int axis = 0; fits && axis < whole.rank(); ++axis) {
    axes[axis] = axis < missing || part[axis - missing] == 1;
    fits = axes[axis] || sizes_match(part[axis - missing], whole[axis]);
  }
  if (!fits) fail("the shape {} does not broadcast to {}", to_string(part), to_string(whole));
  return axes;
}

Shape sub_shape(const Shape& shape, int first, int last) {
  return Shape(std::span(shape.begin() + first, shape.begin() + last));
}

Shape splice(const Shape& shape, int first, int last, const Shape& sizes) {
  Shape result = sub_shape(shape, 0, first);
  for (const int64_t size : sizes) result.push_back(size);
  for (int axis = last; axis < shape.rank(); ++axis) result.push_back(shape[axis]);
  return result;
}

AroundAxis::AroundAxis(const Shape& shape, int axis)
    : outer(count_between(shape, 0, axis)),
      size(shape[axis]),
      inner(count_between(shape, axis + 1, shape.rank())) {}

std::optional<int64_t> literal_integer(const InferContext& context, size_t arg) {
  if (arg >= context.literals.size() || !context.literals[arg].has_value()) return std::nullopt;
  return as_int64(context.literals[arg]).item<int64_t>();
}

int64_t literal_size(const InferContext& context, size_t arg) {
  const int64_t size = literal_integer(context, arg).value_or(-1);
  return size < 0 || size > limits::kTensorBytes ? -1 : size;
}

Shape shape_operands(const InferContext& context, int first) {
  Shape shape;
  Shape known;
  for (size_t arg = first; arg < context.args.size(); ++arg) {
    shape.push_back(literal_size(context, arg));
    known.push_back(std::max<int64_t>(shape[known.rank()], 1));
  }
  try {
    checked_bytes(DType::kFloat64, known);
  } catch (const Error&) {
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = -1;
  }
  return shape;
}

Shape shape_operands(const KernelContext& context, int first) {
  Shape shape;
  for (int arg = first; arg < context.arg_count(); ++arg) shape.push_back(context.integer(arg));
  return shape;
}

Tensor as_int64(const Tensor& integers) { return convert_exactly(integers, DType::kInt64); }

}  // namespace sluice
