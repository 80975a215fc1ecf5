// Every op that a layer emits is written in this file, so that one OriginScope covers them all.
#include <cmath>

#include "builder/core/draft.h"
#include "sluice/nn.h"
#include "sluice/ops.h"

namespace sluice {

Var softmax(const Var& x, int axis, Origin origin) {
  return apply("softmax", {x}, {{"axis", axis}}, origin);
}
Var log_softmax(const Var& x, int axis, Origin origin) {
  return apply("log_softmax", {x}, {{"axis", axis}}, origin);
}
Var cross_entropy(const Var& scores, const Var& labels, Origin origin) {
  return apply("softmax_cross_entropy_loss", {scores, labels}, {}, origin);
}
Var mean_squared_error(const Var& prediction, const Var& target, Origin origin) {
  return apply("mean_squared_error", {prediction, target}, {}, origin);
}

namespace nn {
namespace {

void check_layer_sizes(Builder& b, const std::vector<Operand>& sizes, Origin origin) {
  for (const Operand& size : sizes) {
    const auto* known = size.is_number() ? std::get_if<int64_t>(&size.number()) : nullptr;
    if (size.is_number() && (known == nullptr || *known < 1)) {
      Draft::of(b).refuse(origin, "a layer's sizes must be integers from 1 up");
    }
  }
}

// Uniform within one over the root of how many inputs reach each output.
Var fan_in_uniform(Builder& b, const std::vector<Operand>& sizes, const Operand& fan_in,
                   Origin origin) {
  const OriginScope scope(b, origin);
  check_layer_sizes(b, sizes, origin);
  if (!fan_in.is_number()) {
    return random_uniform(b, sizes, {.low = -1}) / sqrt(cast<float>(fan_in.var()));
  }
  const double bound = 1 / std::sqrt(std::get<int64_t>(fan_in.number()));
  return random_uniform(b, sizes, {.low = -bound, .high = bound});
}

Var filled_weight(Builder& b, double value, const Shape& shape, Origin origin) {
  const OriginScope scope(b, origin);
  const std::vector<Operand> sizes(shape.begin(), shape.end());
  check_layer_sizes(b, sizes, origin);
  return fill(b, value, sizes);
}

Var conv_weight(Builder& b, int64_t inputs, int64_t outputs, Size2d kernel, int64_t groups,
                Origin origin) {
  if (groups < 1 || inputs % groups != 0 || outputs % groups != 0) {
    Draft::of(b).refuse(origin, "the inputs and the outputs must both divide into the groups");
  }
  return fan_in_uniform(b, {outputs, inputs / groups, kernel.height, kernel.width},
                        inputs / groups * kernel.height * kernel.width, origin);
}

Var embedding_weight(Builder& b, const Operand& rows, const Operand& width) {
  check_layer_sizes(b, {rows, width}, rows.origin());
  return random_normal(b, {rows, width}, {}, rows.origin());
}

Attribute pair_of(Size2d size) { return Shape{size.height, size.width}; }

Attributes window_of(Size2d stride, Size2d padding) {
  return {{"strides", pair_of(stride)},
          {"pads", Shape{padding.height, padding.width, padding.height, padding.width}}};
}

std::vector<Operand> with_bias(const Var& x, const Var& weight, const Var& bias) {
  std::vector<Operand> args{x, weight};
  if (bias.has_value()) args.emplace_back(bias);
  return args;
}

template <class Pool>
Var emit_pool(const Pool& layer, const Var& x) {
  const PoolOptions& options = layer.options;
  Attributes attributes = window_of(options.stride.value_or(layer.kernel), options.padding);
  attributes["kernel_shape"] = pair_of(layer.kernel);
  attributes["ceil_mode"] = options.ceil_mode;
  if (std::same_as<Pool, MaxPool2d>) return apply("max_pool", {x}, attributes);
  attributes["count_include_pad"] = options.count_include_pad;
  return apply("average_pool", {x}, attributes);
}

class FunctionModule final : public Module {
 public:
  explicit FunctionModule(std::function<Var(Var)> function) : function_(std::move(function)) {}
  Var forward(const Var& x) const override { return function_(x); }

 private:
  std::function<Var(Var)> function_;
};

std::vector<Layer> mlp_layers(Builder& b, const std::vector<Operand>& sizes, Origin origin) {
  if (sizes.size() < 2) Draft::of(b).refuse(origin, "an Mlp needs at least two sizes");
  std::vector<Layer> layers;
  for (size_t i = 1; i < sizes.size(); ++i) {
    if (i > 1) layers.emplace_back(Relu());
    layers.emplace_back(Linear(b, sizes[i - 1], sizes[i], {}, origin));
  }
  return layers;
}

}  // namespace

Var Module::operator()(const Var& x, Origin origin) const {
  const OriginScope scope(x.builder(), origin);
  return forward(x);
}

Var Module::refuse_forward(const Var& x) {
  Draft::of(x.builder()).refuse({}, "the module does not override forward()");
}

Linear::Linear(Builder& builder, const Operand& inputs, const Operand& outputs,
               LinearOptions options, Origin origin)
    : weight(
          parameter("weight", fan_in_uniform(builder, {outputs, inputs}, inputs, origin), origin)),
      bias(options.bias
               ? parameter("bias", fan_in_uniform(builder, {outputs}, inputs, origin), origin)
               : Var()) {}

Conv2d::Conv2d(Builder& builder, int64_t inputs, int64_t outputs, Size2d kernel,
               ConvOptions options, Origin origin)
    : options(options),
      weight(parameter(
          "weight", conv_weight(builder, inputs, outputs, kernel, options.groups, origin), origin)),
      bias(options.bias ? parameter("bias",
                                    fan_in_uniform(builder, {outputs},
                                                   weight.type().shape().count() / outputs, origin),
                                    origin)
                        : Var()) {}

BatchNorm::BatchNorm(Builder& builder, int64_t channels, BatchNormOptions options, Origin origin)
    : options(options),
      weight(parameter("weight", filled_weight(builder, 1, {channels}, origin), origin)),
      bias(parameter("bias", filled_weight(builder, 0, {channels}, origin), origin)),
      running_mean(buffer("running_mean", bias, origin)),
      running_var(buffer("running_var", weight, origin)),
      num_batches_tracked(buffer("num_batches_tracked", builder.constant(0, origin), origin)) {}

LayerNorm::LayerNorm(Builder& builder, const Shape& shape, LayerNormOptions options, Origin origin)
    : options(options),
      weight(parameter("weight", filled_weight(builder, 1, shape, origin), origin)),
      bias(parameter("bias", filled_weight(builder, 0, shape, origin), origin)) {}

Embedding::Embedding(Builder& builder, const Operand& rows, const Operand& width)
    : weight(parameter("weight", embedding_weight(builder, rows, width), rows.origin())) {}

Var Linear::forward_ops(const Var& x) const {
  return sluice::apply("linear", with_bias(x, weight, bias));
}
Var Conv2d::forward_ops(const Var& x) const {
  Attributes attributes = window_of(options.stride, options.padding);
  attributes["dilations"] = pair_of(options.dilation);
  attributes["group"] = options.groups;
  return sluice::apply("conv", with_bias(x, weight, bias), attributes);
}

Var MaxPool2d::forward_ops(const Var& x) const { return emit_pool(*this, x); }
Var AvgPool2d::forward_ops(const Var& x) const { return emit_pool(*this, x); }
Var BatchNorm::forward_ops(const Var& x) const {
  Attributes attributes{{"epsilon", options.epsilon}};
  if (training()) {
    attributes.insert({{"training_mode", 1}, {"unbiased", 1}, {"momentum", 1 - options.momentum}});
  }
  const std::vector<Var> out = apply_all(
      "batch_normalization",
      {x, weight, bias, stop_gradient(running_mean), stop_gradient(running_var)}, attributes);
  if (training()) {
    running_mean.assign(out[1]);
    running_var.assign(out[2]);
    num_batches_tracked.assign(num_batches_tracked + 1);
  }
  return out[0];
}

Var Embedding::forward_ops(const Var& x) const {
  return apply("gather", {weight, x}, {{"from_end", false}});
}
Var Dropout::forward_ops(const Var& x) const { return training() ? dropout(x, ratio) : x; }
Var Relu::forward_ops(const Var& x) { return relu(x); }
Var Flatten::forward_ops(const Var& x) { return flatten(x); }
Var Sequential::forward_ops(const Var& x) const {
  std::vector<Var> results{x};
  for (const Layer& layer : layers) results.push_back(layer.module().forward(results.back()));
  return results.back();
}

Var LayerNorm::forward_ops(const Var& x) const {
  return apply("layer_normalization", {x, weight, bias},
               {{"axis", -weight.type().shape().rank()}, {"epsilon", options.epsilon}});
}

Layer::Layer(std::in_place_t /*tag*/, std::function<Var(Var)> function)
    : module_(std::make_shared<FunctionModule>(std::move(function))) {}

Sequential::Sequential(std::vector<Layer> layers) : layers(std::move(layers)) {
  for (size_t i = 0; i < this->layers.size(); ++i)
    adopt(std::to_string(i), this->layers[i].module());
}

Mlp::Mlp(Builder& builder, const std::vector<Operand>& sizes, Origin origin)
    : Sequential(mlp_layers(builder, sizes, origin)) {}

}  // namespace nn
}  // namespace sluice
