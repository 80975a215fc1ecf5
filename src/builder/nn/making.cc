#include "builder/nn/making.h"

#include <cmath>

#include "base/fail.h"
#include "builder/core/draft.h"
#include "builder/sizes.h"
#include "sluice/ops.h"

namespace sluice::nn {

void check_layer_sizes(Builder& b, const std::vector<Operand>& sizes, Origin origin) {
  for (const Operand& size : sizes) {
    if (size.is_number() && known_integer(size).value_or(0) < 1) {
      Draft::of(b).refuse(origin, "a layer's sizes must be integers from 1 up");
    }
  }
}

void check_dropout_ratio(Builder& b, double ratio, Origin origin) {
  if (ratio >= 0 && ratio < 1) return;
  Draft::of(b).refuse(origin, fmt::format("the dropout is {}, not in [0, 1)", ratio));
}

Var as_images(const Operand& x) {
  expect_rank(x, 4, "images");
  return x.var();
}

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

Var filter_weight(Builder& b, int64_t filters, int64_t channels, const Shape& kernel,
                  int64_t groups, Origin origin) {
  if (groups < 1 || filters % groups != 0 || channels % groups != 0) {
    Draft::of(b).refuse(origin, "the inputs and the outputs must both divide into the groups");
  }
  std::vector<Operand> sizes{filters, channels / groups};
  sizes.insert(sizes.end(), kernel.begin(), kernel.end());
  check_layer_sizes(b, sizes, origin);
  return fan_in_uniform(b, sizes, channels / groups * kernel.count(), origin);
}

Var filter_bias(const Var& weight, int64_t outputs, Origin origin) {
  const Shape& shape = weight.type().shape();
  return fan_in_uniform(weight.builder(), {outputs}, shape.count() / shape[0], origin);
}

}  // namespace sluice::nn
