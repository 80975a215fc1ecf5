// The layers of sluice/nn/layers.h.
#include "builder/core/draft.h"
#include "builder/nn/making.h"
#include "builder/sizes.h"
#include "sluice/nn/layers.h"

namespace sluice::nn {

Conv1d::Conv1d(Builder& builder, int64_t inputs, int64_t outputs, int64_t kernel,
               Conv1dOptions options, Origin origin)
    : options(options),
      weight(parameter("weight",
                       filter_weight(builder, outputs, inputs, {kernel}, options.groups, origin),
                       origin)),
      bias(options.bias ? parameter("bias", filter_bias(weight, outputs, origin), origin) : Var()) {
}

Var Conv1d::forward_ops(const Var& x) const {
  expect_rank({x, caller_of_forward()}, 3, "sequences");
  return conv({x, caller_of_forward()}, weight, bias, window_of(options));
}

ConvTranspose2d::ConvTranspose2d(Builder& builder, int64_t inputs, int64_t outputs, Size2d kernel,
                                 ConvTransposeOptions options, Origin origin)
    : options(options),
      weight(parameter("weight",
                       filter_weight(builder, inputs, outputs, {kernel.height, kernel.width},
                                     options.groups, origin),
                       origin)),
      bias(options.bias ? parameter("bias", filter_bias(weight, outputs, origin), origin) : Var()) {
}

Var ConvTranspose2d::forward_ops(const Var& x) const {
  const OriginScope scope(x.builder(), caller_of_forward());
  ConvWindow window = window_of(options);
  window.output_padding = options.output_padding;
  return conv_transpose(as_images(x), weight, bias, window);
}

GroupNorm::GroupNorm(Builder& builder, int64_t groups, int64_t channels, GroupNormOptions options,
                     Origin origin)
    : groups(groups),
      options(options),
      weight(options.affine
                 ? parameter("weight", filled_weight(builder, 1, {channels}, origin), origin)
                 : Var()),
      bias(options.affine ? parameter("bias", filled_weight(builder, 0, {channels}, origin), origin)
                          : Var()) {
  check_layer_sizes(builder, {groups, channels}, origin);
  if (channels % groups != 0) {
    Draft::of(builder).refuse(origin, "the channels must divide into the groups");
  }
}

Var GroupNorm::forward_ops(const Var& x) const {
  return group_norm({x, caller_of_forward()}, groups, weight, bias, options.epsilon);
}

RmsNorm::RmsNorm(Builder& builder, const Shape& shape, RmsNormOptions options, Origin origin)
    : options(options),
      weight(parameter("weight", filled_weight(builder, 1, shape, origin), origin)) {}

Var RmsNorm::forward_ops(const Var& x) const {
  return rms_norm({x, caller_of_forward()}, weight, options.epsilon);
}

Var AdaptiveAvgPool2d::forward_ops(const Var& x) const {
  const OriginScope scope(x.builder(), caller_of_forward());
  return adaptive_average_pool(as_images(x), size);
}

Var AdaptiveMaxPool2d::forward_ops(const Var& x) const {
  const OriginScope scope(x.builder(), caller_of_forward());
  return adaptive_max_pool(as_images(x), size);
}

Var Upsample::forward_ops(const Var& x) const {
  return upsample({x, caller_of_forward()}, scale, options);
}

}  // namespace sluice::nn
