// Products, convolutions, pools and norms.
#include "sluice/nn/functional.h"

#include "base/fail.h"
#include "builder/narrow_floats.h"
#include "builder/sizes.h"
#include "sluice/ops.h"

namespace sluice {
namespace {

std::vector<Operand> with_bias(const Operand& x, const Var& weight, const Var& bias) {
  std::vector<Operand> args{x, weight};
  if (bias.has_value()) args.emplace_back(bias);
  return args;
}

// The kernels know only images, so a sequence goes through them as an image of one row.
class WindowedInput {
 public:
  explicit WindowedInput(const Operand& x) : x_(x), is_sequence_(rank_of(x) == 3) {
    if (!is_sequence_ && rank_of(x) != 4) {
      refuse_for(x, "this takes [rows, channels, height, width] or [rows, channels, length], not " +
                        to_string(x.var().type()));
    }
  }

  Var widen(const Var& x) const { return is_sequence_ ? unsqueeze(x, 2, x_.origin()) : x; }

  // `across` is the setting for the height of a sequence.
  Shape pair(nn::Size2d size, int64_t across) const {
    if (is_sequence_ && size.height != size.width) {
      refuse_for(x_, "a sequence has one axis, so each of its window's sizes is one number");
    }
    return {is_sequence_ ? across : size.height, size.width};
  }

  Attributes steps(nn::Size2d stride, nn::Size2d padding) const {
    const Shape pads = pair(padding, 0);
    return {{"strides", pair(stride, 1)}, {"pads", Shape{pads[0], pads[1], pads[0], pads[1]}}};
  }

  // `args` begins with a place for the input.
  Var emit(const char* kernel, std::vector<Operand> args, const Attributes& attributes) const {
    args[0] = Operand(widen(x_.var()));
    const Var y = apply(kernel, args, attributes, x_.origin());
    return is_sequence_ ? squeeze(y, 2, x_.origin()) : y;
  }

 private:
  const Operand& x_;
  bool is_sequence_;
};

// The kernel checks this too, but its message would speak of images.
void expect_sequence_fits(bool transposed, const Operand& x, const Var& weight,
                          const ConvWindow& window) {
  const int64_t channels = x.var().type().shape()[1];
  const int64_t each = weight.type().shape()[transposed ? 0 : 1];
  const int64_t groups = transposed ? 1 : window.groups;
  if (channels < 0 || each < 0 || groups < 1) return;
  if (channels % groups == 0 && channels / groups == each) return;
  refuse_for(x, fmt::format("the input {} has {} channels, but the weight {} takes {}{}",
                            to_string(x.var().type()), channels, to_string(weight.type()), each,
                            groups > 1 ? fmt::format(" for each of {} groups", groups) : ""));
}

Var emit_convolution(bool transposed, const Operand& x, const Var& weight, const Var& bias,
                     const ConvWindow& window) {
  const WindowedInput input(x);
  expect_rank({weight, x.origin()}, rank_of(x), "the weight");
  if (rank_of(x) == 3) expect_sequence_fits(transposed, x, weight, window);
  Attributes attributes = input.steps(window.stride, window.padding);
  attributes["dilations"] = input.pair(window.dilation, 1);
  attributes["group"] = window.groups;
  if (const Shape more = input.pair(window.output_padding, 0); more != Shape{0, 0}) {
    if (!transposed) refuse_for(x, "only conv_transpose takes an output_padding");
    attributes["output_padding"] = more;
  }
  return input.emit(transposed ? "conv_transpose" : "conv", with_bias(x, input.widen(weight), bias),
                    attributes);
}

Var emit_pool(bool averages, const Operand& x, nn::Size2d kernel, const nn::PoolOptions& options) {
  const WindowedInput input(x);
  Attributes attributes = input.steps(options.stride.value_or(kernel), options.padding);
  attributes["kernel_shape"] = input.pair(kernel, 1);
  attributes["ceil_mode"] = options.ceil_mode;
  if (averages) attributes["count_include_pad"] = options.count_include_pad;
  return input.emit(averages ? "average_pool" : "max_pool", {x}, attributes);
}

Var emit_adaptive_pool(const char* kernel, const Operand& x, nn::Size2d size) {
  const WindowedInput input(x);
  return input.emit(kernel, {x}, {{"output_shape", input.pair(size, 1)}});
}

}  // namespace

Var linear(const Operand& x, const Var& weight, const Var& bias) {
  return apply("linear", with_bias(x, weight, bias), {}, x.origin());
}

Var embedding(const Operand& indices, const Var& weight) {
  return apply("gather", {weight, indices}, {{"from_end", false}}, indices.origin());
}

Var conv(const Operand& x, const Var& weight, const Var& bias, const ConvWindow& window) {
  return emit_convolution(false, x, weight, bias, window);
}
Var conv_transpose(const Operand& x, const Var& weight, const Var& bias, const ConvWindow& window) {
  return emit_convolution(true, x, weight, bias, window);
}

Var max_pool(const Operand& x, nn::Size2d kernel, const nn::PoolOptions& options) {
  return emit_pool(false, x, kernel, options);
}
Var average_pool(const Operand& x, nn::Size2d kernel, const nn::PoolOptions& options) {
  return emit_pool(true, x, kernel, options);
}
Var adaptive_max_pool(const Operand& x, nn::Size2d size) {
  return emit_adaptive_pool("max_pool", x, size);
}
Var adaptive_average_pool(const Operand& x, nn::Size2d size) {
  // A reduction is about three times as fast as a pool with one window.
  if (size.height == 1 && size.width == 1 && rank_of(x) == 4) {
    return reduce_mean(x.var(), {{2, 3}, true}, x.origin());
  }
  return emit_adaptive_pool("average_pool", x, size);
}

Var batch_norm(const Operand& x, const Var& weight, const Var& bias, const Var& running_mean,
               const Var& running_var, bool training, const nn::BatchNormOptions& options) {
  const OriginScope scope(tensor_of(x).builder(), x.origin());
  Attributes attributes{{"epsilon", options.epsilon}};
  if (training) {
    attributes.insert({{"training_mode", 1}, {"unbiased", 1}, {"momentum", 1 - options.momentum}});
  }
  const std::vector<Var> out = apply_all(
      "batch_normalization",
      {x, weight, bias, stop_gradient(running_mean), stop_gradient(running_var)}, attributes);
  if (training) {
    running_mean.assign(out[1]);
    running_var.assign(out[2]);
  }
  return out[0];
}

Var layer_norm(const Operand& x, const Var& weight, const Var& bias, double epsilon) {
  return apply("layer_normalization", with_bias(x, weight, bias),
               {{"axis", -rank_of({weight, x.origin()})}, {"epsilon", epsilon}}, x.origin());
}

Var rms_norm(const Operand& x, const Var& weight, double epsilon) {
  const OriginScope scope(tensor_of(x).builder(), x.origin());
  expect_rank_from(weight, 1, "the weight");
  expect_rank_from(x, rank_of(weight), "the input");
  std::vector<int64_t> axes;
  for (int axis = rank_of(x) - rank_of(weight); axis < rank_of(x); ++axis) {
    expect_size(x, axis, size_of(weight, axis - rank_of(x)), "the input");
    axes.push_back(axis);
  }
  const Var wide = widened(x.var(), {});
  const Var scale = reciprocal(sqrt(reduce_mean(wide * wide, {axes, true}) + epsilon));
  return narrowed(wide * scale, x.var().type().dtype(), {}) * weight;
}

Var group_norm(const Operand& x, int64_t groups, const Var& weight, const Var& bias,
               double epsilon) {
  Builder& b = tensor_of(x).builder();
  const OriginScope scope(b, x.origin());
  expect_rank_from(x, 2, "the input");
  const std::vector<Operand> sizes = sizes_of(x);
  const std::optional<int64_t> channels = known_integer(sizes[1]);
  if (groups < 1 || channels.value_or(0) % groups != 0) {
    refuse_for(x, fmt::format("the channels of {} do not divide into {} groups",
                              to_string(x.var().type()), groups));
  }
  Operand length = channels ? Operand(*channels / groups) : Operand(sizes[1] / groups);
  for (size_t axis = 2; axis < sizes.size(); ++axis) length = size_product(length, sizes[axis]);
  const Var ones = in_dtype(fill(b, 1.0, {length}), x.var().type().dtype());
  Var y =
      reshape(layer_norm(reshape(x.var(), {sizes[0], groups, length}), ones, {}, epsilon), sizes);

  const auto by_channel = [&](const Var& values, std::string_view what) {
    expect_rank(values, 1, what);
    const int64_t own = values.type().shape()[0];
    if (channels && own >= 0 && own != *channels) {
      refuse_for(x, fmt::format("the input {} has {} channels, but {} is for {}",
                                to_string(x.var().type()), *channels, what, own));
    }
    expect_size(values, 0, sizes[1], what);
    std::vector<Operand> spread(sizes.size() - 1, 1);
    spread[0] = sizes[1];
    return reshape(values, spread);
  };
  if (weight.has_value()) y = y * by_channel(weight, "the weight");
  if (bias.has_value()) y = y + by_channel(bias, "the bias");
  return y;
}

}  // namespace sluice
