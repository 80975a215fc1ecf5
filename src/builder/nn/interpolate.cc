// PyTorch's ways of resizing, as the attributes of the kernel `resize`.
#include "base/fail.h"
#include "base/text.h"
#include "builder/sizes.h"
#include "sluice/nn/functional.h"
#include "sluice/ops.h"

namespace sluice {
namespace {

constexpr int kFirstResizedAxis = 2;

Attributes resize_mode(const Operand& x, const InterpolateOptions& options) {
  const std::string& mode = options.mode;
  if (mode == "linear" || mode == "bilinear" || mode == "trilinear") {
    return {
        {"mode", "linear"},
        {"coordinate_transformation_mode", options.align_corners ? "align_corners" : "half_pixel"}};
  }
  if (mode != "nearest") refuse_for(x, "the mode is " + quote(mode) + ", not nearest or linear");
  if (options.align_corners) refuse_for(x, "align_corners is only for the mode linear");
  return {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}};
}

int resized_axes(const Operand& x) {
  expect_rank_from(x, kFirstResizedAxis + 1, "the input");
  return rank_of(x) - kFirstResizedAxis;
}

Var emit_resize(const Operand& x, const std::vector<Operand>& targets, const char* by,
                const InterpolateOptions& options) {
  std::vector<Operand> args{x};
  std::vector<int64_t> axes;
  for (const Operand& target : targets) {
    axes.push_back(kFirstResizedAxis + std::ssize(axes));
    args.push_back(target);
  }
  Attributes attributes = resize_mode(x, options);
  attributes.insert({{"axes", axes}, {"by", by}});
  return apply("resize", args, attributes, x.origin());
}

// Returns 1 if the scale would not change the axis's size, which `resize` computes in FLOAT32.
Operand scale_or_one(const Operand& x, int axis, double scale) {
  if (!(scale > 1 && scale < 2)) return scale;
  const Operand size = size_of(x, axis);
  if (const std::optional<int64_t> known = known_integer(size)) {
    const auto before = static_cast<float>(*known);
    return before * static_cast<float>(scale) < before + 1 ? 1.0 : scale;
  }
  const Var before = cast<float>(size.var());
  const Var after = floor(before * scale);
  return where(after == before, 1, x.var().builder().constant(scale));
}

}  // namespace

Var interpolate(const Operand& x, const std::vector<Operand>& sizes,
                const InterpolateOptions& options) {
  if (std::ssize(sizes) != resized_axes(x)) {
    refuse_for(x, fmt::format("{} needs {}, not {}", to_string(x.var().type()),
                              counted(resized_axes(x), "size"), sizes.size()));
  }
  return emit_resize(x, sizes, "sizes", options);
}

Var upsample(const Operand& x, double scale, const InterpolateOptions& options) {
  std::vector<Operand> scales(resized_axes(x), scale);
  const OriginScope scope(x.var().builder(), x.origin());
  // PyTorch does not interpolate along an axis whose size is unchanged. Its nearest mode has no
  // single rule to copy: what it does there depends on the rank and on the other sizes.
  for (int i = 0; i < std::ssize(scales) && options.mode != "nearest"; ++i) {
    scales[i] = scale_or_one(x, kFirstResizedAxis + i, scale);
  }
  return emit_resize(x, scales, "scales", options);
}

}  // namespace sluice
