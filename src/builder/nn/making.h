// What the built-in layers share: checks, and PyTorch's initial weights.
#pragma once

#include <vector>

#include "sluice/nn.h"
#include "sluice/nn/functional.h"

namespace sluice::nn {

// For an OriginScope in a forward() that is in another file than Module::operator().
Origin caller_of_forward();

void check_layer_sizes(Builder& b, const std::vector<Operand>& sizes, Origin origin);
void check_dropout_ratio(Builder& b, double ratio, Origin origin);
// Refuses what is not [images, channels, height, width].
Var as_images(const Operand& x);

// Uniform in [-1 / sqrt(fan_in), 1 / sqrt(fan_in)].
Var fan_in_uniform(Builder& b, const std::vector<Operand>& sizes, const Operand& fan_in,
                   Origin origin);
Var filled_weight(Builder& b, double value, const Shape& shape, Origin origin);
// [filters, channels / groups, kernel...].
Var filter_weight(Builder& b, int64_t filters, int64_t channels, const Shape& kernel,
                  int64_t groups, Origin origin);
Var filter_bias(const Var& weight, int64_t outputs, Origin origin);

// Of any convolution layer's options.
template <class Options>
ConvWindow window_of(const Options& options) {
  return {options.stride, options.padding, options.dilation, options.groups};
}

}  // namespace sluice::nn
