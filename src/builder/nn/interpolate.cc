// Resizing by the nearest element is a kernel. Linear resizing mixes two gathers along each axis.
#include <optional>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "builder/sizes.h"
#include "sluice/nn_ops.h"
#include "sluice/ops.h"

namespace sluice {
namespace {

constexpr int kFirstResizedAxis = 2;

bool is_linear_mode(const Var& x, const InterpolateOptions& options) {
  const std::string& mode = options.mode;
  if (mode == "linear" || mode == "bilinear" || mode == "trilinear") return true;
  if (mode != "nearest") refuse_for(x, "the mode is " + quote(mode) + ", not nearest or linear");
  if (options.align_corners) refuse_for(x, "align_corners is only for the mode linear");
  return false;
}

Var nearest_resized(const Var& x, const std::vector<Operand>& targets, const char* by) {
  std::vector<Operand> args{x};
  std::vector<int64_t> axes;
  for (const Operand& target : targets) {
    axes.push_back(kFirstResizedAxis + std::ssize(axes));
    args.push_back(target);
  }
  return apply("resize", args,
               {{"axes", axes},
                {"by", by},
                {"coordinate_transformation_mode", "asymmetric"},
                {"nearest_mode", "floor"}});
}

Var real_size(Builder& b, const Operand& size) {
  return cast<double>(b.apply("check_range", {size, 1}, {{"what", "a size to interpolate"}}));
}

// As in PyTorch, a scale that was given sets the step, even if the size was rounded down.
Var linearly_resized(const Var& x, int axis, const Operand& size, std::optional<double> scale,
                     bool align_corners) {
  Builder& b = x.builder();
  const Var from = real_size(b, size_of(x, axis)), to = real_size(b, size), last = from - 1;
  Var places = cast<double>(positions_below(b, size));
  if (align_corners) {
    places = places * (last / maximum(to - 1, 1));
  } else {
    const Operand step = scale ? Operand(1 / *scale) : Operand(from / to);
    places = (places + 0.5) * step - 0.5;
  }
  places = minimum(maximum(places, 0), last);
  const Var below = floor(places);
  std::vector<Operand> spread(rank_of(x) - axis, 1);
  spread[0] = size;
  const Var share = reshape(cast(places - below, x.type().dtype()), spread);
  const Var low = gather(x, cast<int64_t>(below), axis);
  const Var high = gather(x, cast<int64_t>(minimum(below + 1, last)), axis);
  return low + (high - low) * share;
}

Var linearly_resized(const Var& x, const std::vector<Operand>& sizes, std::optional<double> scale,
                     bool align_corners) {
  Var y = x;
  // The last axis is the slowest to gather along, so it goes first, before the others have grown.
  for (int axis = rank_of(x) - 1; axis >= kFirstResizedAxis; --axis) {
    y = linearly_resized(y, axis, sizes[axis - kFirstResizedAxis], scale, align_corners);
  }
  return y;
}

}  // namespace

Var interpolate(const Operand& x, const std::vector<Operand>& sizes,
                const InterpolateOptions& options) {
  const Var& input = tensor_of(x);
  const OriginScope scope(input.builder(), x.origin());
  expect_rank_from(input, kFirstResizedAxis + 1, "the input");
  if (std::ssize(sizes) != rank_of(input) - kFirstResizedAxis) {
    refuse_for(input,
               fmt::format("{} needs {}, not {}", to_string(input.type()),
                           counted(rank_of(input) - kFirstResizedAxis, "size"), sizes.size()));
  }
  for (const Operand& size : sizes) {
    if (size.is_number() && known_integer(size).value_or(0) < 1) {
      refuse_for(input, "the sizes must be integers from 1 up");
    }
  }
  if (!is_linear_mode(input, options)) return nearest_resized(input, sizes, "sizes");
  return linearly_resized(input, sizes, std::nullopt, options.align_corners);
}

Var upsample(const Operand& x, double scale, const InterpolateOptions& options) {
  const Var& input = tensor_of(x);
  const OriginScope scope(input.builder(), x.origin());
  expect_rank_from(input, kFirstResizedAxis + 1, "the input");
  if (!(scale > 0 && scale <= limits::kTensorBytes)) {
    refuse_for(input, fmt::format("{} cannot be a scale", scale));
  }
  if (!is_linear_mode(input, options)) {
    const std::vector<Operand> scales(rank_of(input) - kFirstResizedAxis, scale);
    return nearest_resized(input, scales, "scales");
  }
  std::vector<Operand> sizes;
  for (int axis = kFirstResizedAxis; axis < rank_of(input); ++axis) {
    const Operand size = size_of(input, axis);
    if (size.is_number()) {
      sizes.emplace_back(static_cast<int64_t>(static_cast<double>(*known_integer(size)) * scale));
    } else {
      sizes.emplace_back(cast<int64_t>(cast<double>(size.var()) * scale));
    }
  }
  return linearly_resized(input, sizes, scale, options.align_corners);
}

}  // namespace sluice
