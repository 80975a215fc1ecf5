// Convolutions.
#include "base/fail.h"
#include "fluid/translation.h"
#include "fluid/window.h"

namespace sluice::fluid {
namespace {

Var emit_convolution(Translation& t, std::string_view kernel, Attributes attributes) {
  if (const int64_t groups = t.op().integer("groups", 1); groups != 1) attributes["group"] = groups;
  std::vector<Operand> args{t.input("Input"), t.input("Filter")};
  if (t.has("Bias")) args.emplace_back(t.input("Bias"));
  return t.apply(kernel, args, attributes);
}

void translate_conv(Translation& t) { t.give(emit_convolution(t, "conv", window_of(t.op()))); }

// The attribute's values for height and width, or `fallback` for both if the attribute is empty.
std::vector<int64_t> pair_of(const Op& op, std::string_view name, int64_t fallback) {
  std::vector<int64_t> values = op.integers(name);
  if (values.empty()) return {fallback, fallback};
  if (values.size() != 2 || values[0] < 0 || values[1] < 0) {
    fail("{} must hold 2 integers, from 0", name);
  }
  return values;
}

// What Paddle's SAME takes off a transposed convolution's result: the padding that a forward one
// would add to the input, which is max(taps - 1 - (size - 1) % stride, 0).
Var same_padding(Translation& t, const Var& size, const Var& taps, int64_t stride) {
  const Var rest = t.apply("mod", {t.apply("sub", {size, 1}), stride});
  return t.apply("max", {t.apply("sub", {t.apply("sub", {taps, 1}), rest}), 0});
}

// Paddle's SAME and output_size differ from ONNX's, and depend on the input's size. So the kernel
// computes the largest result that they could ask for, and a slice trims it.
void translate_conv_transpose(Translation& t) {
  const Op& op = t.op();
  const bool is_same = pads_to_same_size(op), is_sized = !op.integers("output_size").empty();
  const std::vector<int64_t> strides = pair_of(op, "strides", 1);
  Attributes window = window_of(op);
  window.erase("auto_pad");
  window["output_padding"] =
      is_sized ? std::vector{strides[0] - 1, strides[1] - 1} : pair_of(op, "output_padding", 0);
  Var y = emit_convolution(t, "conv_transpose", window);
  for (int side = 0; side < 2 && (is_same || is_sized); ++side) {
    const int64_t axis = height_axis(op) + side;
    Operand start = 0, length = t.size(y, axis);
    if (is_same) {
      const Var cut = same_padding(t, t.size(t.input("Input"), axis),
                                   t.size(t.input("Filter"), 2 + side), strides[side]);
      start = t.apply("div", {cut, 2});
      length = t.apply("sub", {length, cut});
    }
    if (is_sized) {
      const Var least = t.apply("sub", {length, strides[side] - 1});
      length = t.apply("check_range", {pair_of(op, "output_size", 0)[side], least, length},
                       {{"what", "output_size"}});
    }
    y = t.apply("slice", {y, start, t.apply("add", {start, length})}, {{"axes", axis}});
  }
  t.give(y);
}

constexpr Rule kConvolutionRules[] = {
    {"conv2d depthwise_conv2d", "Input Filter Bias", "Output",
     "strides paddings dilations groups padding_algorithm=EXPLICIT|SAME|VALID "
     "data_format=NCHW|NHWC|AnyLayout",
     translate_conv},
    {"conv2d_transpose depthwise_conv2d_transpose", "Input Filter Bias", "Output",
     "strides paddings dilations groups padding_algorithm=EXPLICIT|SAME|VALID "
     "data_format=NCHW|NHWC|AnyLayout output_padding output_size",
     translate_conv_transpose},
};

}  // namespace

std::span<const Rule> convolution_rules() { return kConvolutionRules; }

}  // namespace sluice::fluid
