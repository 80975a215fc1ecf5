// ONNX's Resize, by the nearest element or linearly, one axis at a time.
#include <algorithm>
#include <cmath>
#include <utility>

#include "base/limits.h"
#include "kernels/choice.h"
#include "kernels/math/cast.h"
#include "kernels/math/gradients.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"
#include "kernels/shape/resample.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// Sizes and positions are computed in FLOAT32, whose rounding decides between two elements that are
// equally near. Paddle and PyTorch multiply by a step, and ONNX Runtime divides by the scale.
class Resizing {
 public:
  Resizing(const CheckedAttributes& attrs, int rank, size_t targets)
      : axes_(bounded_axes(attrs, rank, 2 * checked_count(attrs, rank, targets))),
        by_scales_(chosen(attrs, "by", {"sizes", "scales"}) == 1),
        mapping_(static_cast<Mapping>(
            chosen(attrs, "coordinate_transformation_mode",
                   {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"}))),
        rounding_(static_cast<Rounding>(chosen(
            attrs, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
        divides_(chosen(attrs, "arithmetic", {"paddle", "onnxruntime"}) == 1),
        is_linear_(chosen(attrs, "mode", {"nearest", "linear"}) == 1) {}

  const Shape& axes() const { return axes_; }
  bool is_linear() const { return is_linear_; }

  // `size` may be unknown.
  int64_t resized(int64_t size, double target) const {
    const bool fits = target > 0 && target <= limits::kTensorBytes;
    if (!fits || (!by_scales_ && target != std::floor(target))) {
      fail("{} cannot be a {}", target, by_scales_ ? "scale" : "size");
    }
    if (size == 0) fail("an empty axis cannot be resized");
    if (!by_scales_) return static_cast<int64_t>(target);
    if (size < 0) return -1;
    const float scaled = static_cast<float>(size) * static_cast<float>(target);
    if (scaled < 1 || scaled > limits::kTensorBytes) {
      fail("a size of {} cannot be scaled by {}", size, target);
    }
    return static_cast<int64_t>(scaled);
  }

  AxisTaps taps(KernelContext& context, int64_t size, double target) const {
    const int64_t count = resized(size, target);
    AxisTaps taps{size, context.allocate(DType::kInt64, {count})};
    int64_t* sources = writable_elements<int64_t>(taps.sources);
    if (!is_linear_) {
      for_positions<float>(size, count, target, [&](int64_t i, double position) {
        sources[i] = std::clamp<int64_t>(std::llrint(rounded(position)), 0, size - 1);
      });
      return taps;
    }
    taps.shares = context.allocate(DType::kFloat64, {count});
    for_positions<double>(size, count, target, [&](int64_t i, double position) {
      const double inside = std::clamp(position, 0.0, static_cast<double>(size - 1));
      sources[i] = static_cast<int64_t>(inside);
      writable_elements<double>(taps.shares)[i] = inside - static_cast<double>(sources[i]);
    });
    return taps;
  }

 private:
  enum class Mapping { kHalfPixel, kTorchHalfPixel, kCorners, kAsymmetric };
  enum class Rounding { kHalfDown, kHalfUp, kDown, kUp };

  // Where each of the `count` elements along an axis of the result lies in the source.
  template <class T>
  void for_positions(int64_t size, int64_t count, double target,
                     FunctionRef<void(int64_t, double)> visit) const {
    const auto from = static_cast<T>(size), to = static_cast<T>(count);
    // A position is multiplied by `factor`, and then divided by `divisor`.
    T factor = by_scales_ ? static_cast<T>(1 / target) : from / to, divisor = 1;
    if (mapping_ == Mapping::kCorners) {
      factor = from - 1;
      divisor = std::max<T>(to - 1, 1);
      if (!divides_) factor /= std::exchange(divisor, 1);
    } else if (divides_) {
      factor = 1;
      divisor = by_scales_ ? static_cast<T>(target) : to / from;
    }
    const bool is_centred =
        mapping_ == Mapping::kHalfPixel || (mapping_ == Mapping::kTorchHalfPixel && to > 1);
    const T half = is_centred ? 0.5F : 0;
    for (int64_t i = 0; i < count; ++i) {
      const T scaled = (static_cast<T>(i) + half) * factor / divisor;
      visit(i, scaled - half);
    }
  }

  static size_t checked_count(const CheckedAttributes& attrs, int rank, size_t targets) {
    const size_t axes = attrs.integers("axes").empty() ? rank : attrs.integers("axes").size();
    if (targets != axes) fail("it needs {}, not {}", counted(axes, "size or scale"), targets);
    return targets;
  }

  double rounded(double position) const {
    if (rounding_ == Rounding::kHalfDown) return std::ceil(position - 0.5);
    if (rounding_ == Rounding::kHalfUp) return std::floor(position + 0.5);
    return rounding_ == Rounding::kDown ? std::floor(position) : std::ceil(position);
  }

  Shape axes_;
  bool by_scales_;
  Mapping mapping_;
  Rounding rounding_;
  bool divides_;
  bool is_linear_;
};

// The targets follow the argument `x`.
Shape infer_resized(const InferContext& context, size_t x) {
  Shape shape = context.args[x].shape();
  const Resizing resizing(context.attrs, shape.rank(), context.args.size() - x - 1);
  if (resizing.is_linear() && !is_float(context.args[x].dtype())) {
    fail("only floats can be resized linearly");
  }
  for (int i = 0; i < resizing.axes().rank(); ++i) {
    const Tensor& target = context.literals[x + 1 + i];
    int64_t& size = shape[resizing.axes()[i]];
    size = target.has_value()
               ? resizing.resized(size, convert_exactly(target, DType::kFloat64).item<double>())
               : -1;
  }
  return shape;
}

Shape resized_shape(const KernelContext& context, const Resizing& resizing, int x) {
  Shape shape = context.arg(x).shape();
  for (int i = 0; i < resizing.axes().rank(); ++i) {
    int64_t& size = shape[resizing.axes()[i]];
    size = resizing.resized(size, context.real(x + 1 + i));
  }
  return shape;
}

void compute_resize(KernelContext& context) {
  Tensor x = context.arg(0);
  const DType dtype = x.dtype();
  const Resizing resizing(context.attrs(), x.shape().rank(), context.arg_count() - 1);
  const Shape shape = resized_shape(context, resizing, 0);
  const Shape& axes = resizing.axes();
  if (shape == x.shape()) return context.set(0, context.take(0));
  if (checked_bytes(dtype, shape) == 0) return context.set(0, context.allocate(dtype, shape));
  if (resizing.is_linear()) x = cast_tensor(context.host(), x, computed_as(dtype));
  // Resizes the last axis first: its contiguous runs are the shortest, so it is best done while
  // there are still few of them.
  for (int i = axes.rank() - 1; i >= 0; --i) {
    const int64_t size = x.shape()[axes[i]];
    if (size == shape[axes[i]] && context.real(1 + i) == 1) continue;
    x = resample(context, x, axes[i], resizing.taps(context, size, context.real(1 + i)));
  }
  context.set(0, cast_tensor(context.host(), std::move(x), dtype));
}

void compute_resize_grad(KernelContext& context) {
  Tensor grad = context.take(0).tensor();
  const Shape& like = context.arg(1).shape();
  const Resizing resizing(context.attrs(), like.rank(), context.arg_count() - 2);
  const Shape shape = resized_shape(context, resizing, 1);
  if (grad.shape() != shape) fail("grad is {}, not {}", to_string(grad.shape()), to_string(shape));
  if (grad.count() == 0) return context.set(0, zeroed(context, grad.dtype(), like));
  for (int i = 0; i < resizing.axes().rank() && shape != like; ++i) {
    const auto axis = static_cast<int>(resizing.axes()[i]);
    if (like[axis] == shape[axis] && context.real(2 + i) == 1) continue;
    grad =
        resample_back(context, grad, axis, resizing.taps(context, like[axis], context.real(2 + i)));
  }
  context.set(0, std::move(grad));
}

std::vector<AttributeSpec> resize_attributes() {
  return {{"axes", AttributeKind::kInts},
          {"by", AttributeKind::kString, "sizes"},
          {"mode", AttributeKind::kString, "nearest"},
          {"coordinate_transformation_mode", AttributeKind::kString, "half_pixel"},
          {"nearest_mode", AttributeKind::kString, "round_prefer_floor"},
          {"arithmetic", AttributeKind::kString, "paddle"}};
}

void add_resize_grad_kernel(Registry& registry) {
  registry.add({
      .name = "resize_grad",
      .doc = "The gradient of resize's x, which has the shape of `like`.",
      .args = {{"grad", Role::kFloat},
               {"like", Role::kFloat},
               {"targets", Role::kReal, Count::kMany}},
      .attrs = resize_attributes(),
      .infer =
          [](const InferContext& context) {
            infer_resized(context, 1);
            return std::vector{context.args[1]};
          },
      .compute = compute_resize_grad,
      .gradient =
          [](Gradient& b) {
            b.set(0, sluice::apply("resize", with_args({b.grad()}, b, 2), b.attrs().all()));
          },
      .effects = Effects::kNone,
  });
}

}  // namespace

void add_resize_kernel(Registry& registry) {
  registry.add_replaceable(add_resize_grad_kernel);
  registry.add({
      .name = "resize",
      .doc = "Resizes x on `axes`, or on all axes. `mode` is nearest or linear. `by` says whether "
             "the targets are sizes or scales. `arithmetic` is paddle or onnxruntime, and selects "
             "whose rounding is reproduced when finding the nearest element.",
      .args = {{"x", Role::kAny}, {"targets", Role::kReal, Count::kMany}},
      .attrs = resize_attributes(),
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {Type(context.args[0].dtype(), infer_resized(context, 0))};
      },
      .compute = compute_resize,
      .gradient =
          [](Gradient& b) {
            b.set(0, sluice::apply("resize_grad", with_args({b.grad()}, b, 0), b.attrs().all()));
          },
      .effects = Effects::kNone,
  });
}

}  // namespace sluice
