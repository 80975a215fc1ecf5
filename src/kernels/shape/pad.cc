#include <algorithm>

#include "base/limits.h"
#include "kernels/choice.h"
#include "kernels/math/gradients.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"

namespace sluice {
namespace {

enum class PadMode { kConstant, kReflect, kEdge, kWrap };

PadMode pad_mode(const CheckedAttributes& attrs) {
  return static_cast<PadMode>(chosen(attrs, "mode", {"constant", "reflect", "edge", "wrap"}));
}

int64_t padded_size(int64_t size, int64_t before, int64_t after) {
  const auto sane = [](int64_t pad) {
    return pad >= -limits::kTensorBytes && pad <= limits::kTensorBytes;
  };
  if (!sane(before) || !sane(after) || size + before + after < 0) {
    fail("an axis of size {} cannot be padded by {} and {}", size, before, after);
  }
  return size + before + after;
}

std::vector<Type> infer_pad(const InferContext& context) {
  pad_mode(context.attrs);
  if (!context.args[1].is_scalar()) fail("the value must be a scalar");
  Shape shape = context.args[0].shape();
  const Shape axes = bounded_axes(context.attrs, shape.rank(), context.args.size() - 2);
  for (int i = 0; i < axes.rank(); ++i) {
    const std::optional<int64_t> before = literal_integer(context, 2 + i);
    const std::optional<int64_t> after = literal_integer(context, 2 + axes.rank() + i);
    int64_t& size = shape[axes[i]];
    const bool known = before && after && size >= 0 && size <= limits::kTensorBytes;
    size = known ? padded_size(size, *before, *after) : -1;
  }
  return {Type(context.args[0].dtype(), shape)};
}

// Maps `index`, which may lie outside the axis, to the index of the element that is copied there.
int64_t padding_source(PadMode mode, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  if (mode == PadMode::kEdge || size == 1) return std::clamp<int64_t>(index, 0, size - 1);
  const int64_t period = mode == PadMode::kWrap ? size : 2 * (size - 1);
  const int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - phase;
}

// `before` holds each axis's padding at its start.
Tensor pad_from_itself(KernelContext& context, const Shape& shape, const Strides& before) {
  Tensor x = context.arg(0);
  if (shape.count() == 0) return context.allocate(x.dtype(), shape);
  if (x.count() == 0) fail("an empty tensor can only be padded with a constant");
  const PadMode mode = pad_mode(context.attrs());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (before[axis] == 0 && shape[axis] == x.shape()[axis]) continue;
    // Negative padding comes first, so what it removes is never copied back in.
    const int64_t after = shape[axis] - x.shape()[axis] - before[axis];
    const int64_t first = std::max<int64_t>(-before[axis], 0);
    const int64_t kept = x.shape()[axis] - first + std::min<int64_t>(after, 0);
    if (kept < 1)
      fail("nothing is left of axis {}, so it can only be padded with a constant", axis);
    Tensor indices = context.allocate(DType::kInt64, {shape[axis]});
    int64_t index = -before[axis] - first;
    for (int64_t& source : indices.mutable_values<int64_t>()) {
      source = first + padding_source(mode, index++, kept);
    }
    x = gather_slices(context, x, indices, axis);
  }
  return x;
}

Tensor pad_with_constant(KernelContext& context, const Shape& shape, const Strides& before) {
  const Tensor& x = context.arg(0);
  Tensor result = filled(context, context.arg(1), shape);
  Shape overlap = shape;
  Window source{dense_strides(x.shape())};
  Window target{dense_strides(shape)};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t first = std::max<int64_t>(before[axis], 0);
    overlap[axis] = std::min(shape[axis], before[axis] + x.shape()[axis]) - first;
    if (overlap[axis] <= 0) return result;
    source.first += (first - before[axis]) * source.strides[axis];
    target.first += first * target.strides[axis];
  }
  copy_box(context.host(), overlap, x, source, result, target);
  return result;
}

void compute_pad(KernelContext& context) {
  Shape shape = context.arg(0).shape();
  const Shape axes = bounded_axes(context.attrs(), shape.rank(), context.arg_count() - 2);
  Strides before{};
  for (int i = 0; i < axes.rank(); ++i) {
    before[axes[i]] = context.integer(2 + i);
    shape[axes[i]] =
        padded_size(shape[axes[i]], before[axes[i]], context.integer(2 + axes.rank() + i));
  }
  checked_bytes(context.arg(0).dtype(), shape);
  const bool is_constant = pad_mode(context.attrs()) == PadMode::kConstant;
  context.set(0, (is_constant ? pad_with_constant : pad_from_itself)(context, shape, before));
}

// Undoes one axis at a time. Padding its indices shows where each slice of the result came from.
Var gradient_of_copies(Gradient& b) {
  const Shape axes = bounded_axes(b.attrs(), b.arg().type().shape().rank(), b.arg_count() - 2);
  const auto pad_as = [&](int i, const Var& x, const Attributes& attributes) {
    return apply("pad", {x, 0, b.arg(2 + i), b.arg(2 + axes.rank() + i)}, attributes);
  };
  std::vector<Var> zeros{zeros_shaped_as(b.arg())};
  for (int i = 0; i + 1 < axes.rank(); ++i) {
    zeros.push_back(pad_as(i, zeros.back(), {{"axes", axes[i]}}));
  }
  // If the result is empty, the indices get zero rows, since only then may an empty axis be padded.
  const Var rows = apply("min", {apply("size", {b.grad()}), 1});
  Var sums = b.grad();
  for (int i = axes.rank() - 1; i >= 0; --i) {
    const Var indices = apply("range", {0, apply("size", {b.arg()}, {{"axis", axes[i]}})});
    const Var padded = pad_as(i, apply("expand", {indices, rows, 1}),
                              {{"axes", 1}, {"mode", b.attrs().text("mode")}});
    const Var sources = apply("reduce_sum", {padded}, {{"axes", 0}});
    sums = apply("scatter_slices", {zeros[i], sources, sums},
                 {{"axis", axes[i]}, {"reduction", "add"}});
  }
  return sums;
}

void pad_gradient(Gradient& b) {
  const Attributes& attributes = b.attrs().all();
  if (pad_mode(b.attrs()) != PadMode::kConstant) {
    if (b.needs(0)) b.set(0, gradient_of_copies(b));
    return;
  }
  if (b.needs(0)) {
    std::vector<Operand> args{b.grad(), 0};
    for (int arg = 2; arg < b.arg_count(); ++arg) {
      args.emplace_back(-apply("cast", {b.arg(arg)}, {{"to", DType::kInt64}}));
    }
    b.set(0, apply("reshape_like", {sluice::apply("pad", args, attributes), b.arg()}));
  }
  if (b.needs(1)) {
    const Var border =
        sluice::apply("pad", with_args({zeros_shaped_as(b.arg()), 1}, b, 2), attributes);
    b.set(1, apply("reduce_sum", {border * b.grad()}));
  }
}

}  // namespace

void add_pad_kernel(Registry& registry) {
  registry.add({
      .name = "pad",
      .doc =
          "Adds elements before and after each of `axes`, or the first axes; a negative number "
          "removes some first. `mode` is constant, which adds `value`, or reflect, edge or wrap.",
      .args = {{"x", Role::kAny},
               {"value", Role::kAny},
               {"befores_then_afters", Role::kInteger, Count::kMany}},
      .attrs = {{"axes", AttributeKind::kInts}, {"mode", AttributeKind::kString, "constant"}},
      .infer = infer_pad,
      .compute = compute_pad,
      .gradient = pad_gradient,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice
