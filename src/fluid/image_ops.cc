// Pooling, normalization and resizing.
#include <algorithm>

#include "base/fail.h"
#include "fluid/translation.h"
#include "fluid/window.h"

namespace sluice::fluid {
namespace {

void translate_pool(Translation& t) {
  const Op& op = t.op();
  const Var x = t.input("X");
  if (rank_of(x) != 4) fail("its input must have 4 axes, not {}", rank_of(x));
  const bool is_max = op.text("pooling_type", "max") == "max";
  const bool adapts = op.flag("adaptive", false);
  const std::vector<int64_t> sides = op.integers("ksize");
  if (op.flag("global_pooling", false) || (adapts && sides == std::vector<int64_t>{1, 1})) {
    const Attributes whole{{"axes", Shape{height_axis(t.op()), height_axis(t.op()) + 1}},
                           {"keepdims", 1}};
    return t.give(t.apply(is_max ? "reduce_max" : "reduce_mean", {x}, whole));
  }
  Attributes window{{"layout", layout_of(t.op())}, {"output_shape", sides}};
  if (!adapts) {
    window = window_of(op);
    window["kernel_shape"] = sides;
    window["overhang"] = 1;
    if (op.flag("ceil_mode", false)) window["ceil_mode"] = 1;
    if (!is_max && !op.flag("exclusive", true)) window["count_include_pad"] = 1;
  }
  t.give(t.apply(is_max ? "max_pool" : "average_pool", {x}, window));
}

void translate_batch_norm(Translation& t) {
  const Var x = t.input("X");
  const Var y =
      t.apply("batch_normalization",
              {x, t.input("Scale"), t.input("Bias"), t.input("Mean"), t.input("Variance")},
              {{"epsilon", t.op().real("epsilon", 1e-5)}, {"layout", layout_of(t.op())}});
  t.give(y);
}

// One scale per spatial axis, or none if the op is given sizes.
std::vector<Operand> resize_scales(Translation& t, size_t sides) {
  if (t.has("SizeTensor") || t.has("OutSize")) return {};
  std::vector<Operand> scales;
  if (t.has("Scale")) {
    scales = t.scalars("Scale");
  } else if (const std::vector<double> given = t.op().reals("scale");
             std::ranges::all_of(given, [](double scale) { return scale > 0; })) {
    scales = {given.begin(), given.end()};
  }
  return scales.size() == 1 ? std::vector(sides, scales[0]) : scales;
}

std::vector<Operand> resize_sizes(Translation& t, size_t sides) {
  if (t.has("SizeTensor")) return t.scalars("SizeTensor");
  if (t.has("OutSize")) return t.scalars("OutSize");
  std::vector<Operand> sizes{t.op().integer("out_h", -1), t.op().integer("out_w", -1)};
  if (sides == 3) sizes.insert(sizes.begin(), t.op().integer("out_d", -1));
  return sizes;
}

void translate_nearest(Translation& t) {
  const Var x = t.input("X");
  if (rank_of(x) != 4 && rank_of(x) != 5)
    fail("its input must have 4 or 5 axes, not {}", rank_of(x));
  std::vector<int64_t> axes{height_axis(t.op()), height_axis(t.op()) + 1};
  if (rank_of(x) == 5) axes.push_back(height_axis(t.op()) + 2);
  const bool aligns = t.op().flag("align_corners", true);
  Attributes how{{"axes", axes},
                 {"coordinate_transformation_mode", aligns ? "align_corners" : "asymmetric"},
                 {"nearest_mode", aligns ? "round_prefer_ceil" : "floor"}};
  std::vector<Operand> args = resize_scales(t, axes.size());
  if (args.empty()) {
    args = resize_sizes(t, axes.size());
  } else {
    how["by"] = "scales";
  }
  args.insert(args.begin(), x);
  t.give(t.apply("resize", args, how));
}

constexpr Rule kImageRules[] = {
    {"pool2d", "X", "Out",
     "pooling_type=max|avg ksize strides paddings padding_algorithm=EXPLICIT|SAME|VALID "
     "global_pooling adaptive exclusive ceil_mode data_format=NCHW|NHWC|AnyLayout",
     translate_pool},
    {"batch_norm", "X Scale Bias Mean Variance MomentumTensor", "Y",
     "epsilon momentum is_test=true|1 use_global_stats data_layout=NCHW|NHWC|AnyLayout",
     translate_batch_norm},
    {"nearest_interp_v2", "X OutSize SizeTensor Scale", "Out",
     "interp_method=nearest out_d out_h out_w scale align_corners align_mode "
     "data_layout=NCHW|NHWC|AnyLayout",
     translate_nearest},
};

}  // namespace

std::span<const Rule> image_rules() { return kImageRules; }

}  // namespace sluice::fluid
