// ONNX's Resize, by the nearest element.
#include <algorithm>
#include <cmath>
#include <utility>

#include "base/limits.h"
#include "kernels/choice.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// Sizes and positions are computed in FLOAT32, whose rounding decides between two elements that are
// equally near. Paddle and PyTorch multiply by a step, and ONNX Runtime divides by the scale.
class Resizing {
 public:
  Resizing(const Attrs& attrs, int rank, size_t targets)
      : axes_(bounded_axes(attrs, rank, 2 * checked_count(attrs, rank, targets))),
        by_scales_(chosen(attrs, "by", {"sizes", "scales"}) == 1),
        mapping_(static_cast<Mapping>(
            chosen(attrs, "coordinate_transformation_mode",
                   {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"}))),
        rounding_(static_cast<Rounding>(chosen(
            attrs, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
        divides_(chosen(attrs, "arithmetic", {"paddle", "onnxruntime"}) == 1) {
    chosen(attrs, "mode", {"nearest"});
  }

  const Shape& axes() const { return axes_; }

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

  // For each element along an axis of the result, the index of its source.
  void find_sources(int64_t size, double target, std::span<int64_t> sources) const {
    const auto from = static_cast<float>(size), to = static_cast<float>(sources.size());
    // A position is multiplied by `factor`, and then divided by `divisor`.
    float factor = by_scales_ ? static_cast<float>(1 / target) : from / to, divisor = 1;
    if (mapping_ == Mapping::kCorners) {
      factor = from - 1;
      divisor = std::max(to - 1, 1.0F);
      if (!divides_) factor /= std::exchange(divisor, 1);
    } else if (divides_) {
      factor = 1;
      divisor = by_scales_ ? static_cast<float>(target) : to / from;
    }
    const bool is_centred =
        mapping_ == Mapping::kHalfPixel || (mapping_ == Mapping::kTorchHalfPixel && to > 1);
    const float half = is_centred ? 0.5F : 0;
    for (size_t i = 0; i < sources.size(); ++i) {
      const float scaled = (static_cast<float>(i) + half) * factor / divisor;
      sources[i] = std::clamp<int64_t>(std::llrint(rounded(scaled - half)), 0, size - 1);
    }
  }

 private:
  enum class Mapping { kHalfPixel, kTorchHalfPixel, kCorners, kAsymmetric };
  enum class Rounding { kHalfDown, kHalfUp, kDown, kUp };

  static size_t checked_count(const Attrs& attrs, int rank, size_t targets) {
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
};

std::vector<Type> infer_resize(const InferContext& context) {
  Shape shape = context.args[0].shape();
  const Resizing resizing(context.attrs, shape.rank(), context.args.size() - 1);
  for (int i = 0; i < resizing.axes().rank(); ++i) {
    const Tensor& target = context.literals[1 + i];
    int64_t& size = shape[resizing.axes()[i]];
    size = target.has_value()
               ? resizing.resized(size, convert_exactly(target, DType::kFloat64).item<double>())
               : -1;
  }
  return {Type(context.args[0].dtype(), shape)};
}

void compute_resize(KernelContext& context) {
  Tensor x = context.arg(0);
  Shape shape = x.shape();
  const Resizing resizing(context.attrs(), shape.rank(), context.arg_count() - 1);
  const Shape& axes = resizing.axes();
  for (int i = 0; i < axes.rank(); ++i) {
    shape[axes[i]] = resizing.resized(shape[axes[i]], context.real(1 + i));
  }
  if (shape == x.shape()) return context.set(0, context.take(0));
  if (checked_bytes(x.dtype(), shape) == 0) {
    return context.set(0, context.allocate(x.dtype(), shape));
  }
  // The last axis first, whose stretches are the shortest, while there are still few of them.
  for (int i = axes.rank() - 1; i >= 0; --i) {
    const int64_t size = x.shape()[axes[i]];
    if (size == shape[axes[i]] && context.real(1 + i) == 1) continue;
    Tensor sources = context.allocate(DType::kInt64, {shape[axes[i]]});
    resizing.find_sources(size, context.real(1 + i), sources.mutable_values<int64_t>());
    x = gather_slices(context, x, sources, axes[i]);
  }
  context.set(0, std::move(x));
}

}  // namespace

void add_resize_kernel(Registry& registry) {
  registry.add({
      .name = "resize",
      .doc =
          "x with new sizes on `axes`, or on all of them, where each element copies the nearest. "
          "`by` says whether the targets are sizes or scales. The only `mode` is nearest. "
          "`arithmetic` is paddle or onnxruntime, whose rounding errors it repeats.",
      .args = {{"x", Role::kAny}, {"targets", Role::kReal, Count::kMany}},
      .attrs = {{"axes", AttrKind::kInts},
                {"by", AttrKind::kString, "sizes"},
                {"mode", AttrKind::kString, "nearest"},
                {"coordinate_transformation_mode", AttrKind::kString, "half_pixel"},
                {"nearest_mode", AttrKind::kString, "round_prefer_floor"},
                {"arithmetic", AttrKind::kString, "paddle"}},
      .infer = infer_resize,
      .compute = compute_resize,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice
