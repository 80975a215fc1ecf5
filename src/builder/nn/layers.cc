// The layers of sluice/nn.h. Their ops are written in this file, like Module::operator(), so that
// one OriginScope covers them all.
#include "builder/core/draft.h"
#include "builder/nn/making.h"
#include "builder/sizes.h"
#include "sluice/nn.h"
#include "sluice/nn/functional.h"
#include "sluice/nn/losses.h"
#include "sluice/ops.h"

namespace sluice {

Var softmax(const Var& x, int axis, Origin origin) {
  return apply("softmax", {x}, {{"axis", axis}}, origin);
}
Var log_softmax(const Var& x, int axis, Origin origin) {
  return apply("log_softmax", {x}, {{"axis", axis}}, origin);
}
Var cross_entropy(const Var& scores, const Var& labels, Origin origin) {
  return cross_entropy({scores, origin}, labels, CrossEntropyOptions());
}
Var mean_squared_error(const Var& prediction, const Var& target, Origin origin) {
  return apply("mean_squared_error", {prediction, target}, {}, origin);
}

namespace nn {
namespace {

Var conv_weight(Builder& b, int64_t inputs, int64_t outputs, Size2d kernel, int64_t groups,
                Origin origin) {
  return filter_weight(b, outputs, inputs, {kernel.height, kernel.width}, groups, origin);
}

Var checked_matrix(const Var& weight, Origin origin) {
  expect_rank({weight, origin}, 2, "the weight");
  return weight;
}

Var embedding_weight(Builder& b, const Operand& rows, const Operand& width) {
  check_layer_sizes(b, {rows, width}, rows.origin());
  return random_normal(b, {rows, width}, {}, rows.origin());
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
  const LayerScope layer(*this, x.builder());
  return forward(x);
}

Origin caller_of_forward() { return {}; }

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

Linear::Linear(const Var& weight, const Var& bias, Origin origin)
    : weight(parameter("weight", checked_matrix(weight, origin), origin)),
      bias(bias.has_value() ? parameter("bias", bias, origin) : Var()) {}

Conv2d::Conv2d(Builder& builder, int64_t inputs, int64_t outputs, Size2d kernel,
               ConvOptions options, Origin origin)
    : options(options),
      weight(parameter(
          "weight", conv_weight(builder, inputs, outputs, kernel, options.groups, origin), origin)),
      bias(options.bias ? parameter("bias", filter_bias(weight, outputs, origin), origin) : Var()) {
}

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
      bias(options.bias ? parameter("bias", filled_weight(builder, 0, shape, origin), origin)
                        : Var()) {}

Embedding::Embedding(Builder& builder, const Operand& rows, const Operand& width)
    : weight(parameter("weight", embedding_weight(builder, rows, width), rows.origin())) {}

Embedding::Embedding(const Var& weight, Origin origin)
    : weight(parameter("weight", checked_matrix(weight, origin), origin)) {}

Var Linear::forward_ops(const Var& x) const { return linear(x, weight, bias); }
Var Conv2d::forward_ops(const Var& x) const {
  return conv(as_images(x), weight, bias, window_of(options));
}

Var MaxPool2d::forward_ops(const Var& x) const { return max_pool(as_images(x), kernel, options); }
Var AvgPool2d::forward_ops(const Var& x) const {
  return average_pool(as_images(x), kernel, options);
}
Var BatchNorm::forward_ops(const Var& x) const {
  Var y = batch_norm(x, weight, bias, running_mean, running_var, training(), options);
  if (training()) num_batches_tracked.assign(num_batches_tracked + 1);
  return y;
}

Var Embedding::forward_ops(const Var& x) const { return embedding(x, weight); }
Var Dropout::forward_ops(const Var& x) const { return training() ? dropout(x, ratio) : x; }
Var Relu::forward_ops(const Var& x) { return relu(x); }
Var Flatten::forward_ops(const Var& x) { return flatten(x); }
Var Sequential::forward_ops(const Var& x) const {
  std::vector<Var> results{x};
  for (const Layer& layer : layers) results.push_back(layer.module()(results.back()));
  return results.back();
}

Var LayerNorm::forward_ops(const Var& x) const {
  return layer_norm(x, weight, bias, options.epsilon);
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
