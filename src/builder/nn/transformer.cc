// The encoder's and the decoder's layers.
#include "base/function_ref.h"
#include "base/text.h"
#include "builder/core/draft.h"
#include "builder/nn/making.h"
#include "sluice/nn/attention.h"
#include "sluice/ops.h"

namespace sluice::nn {
namespace {

TransformerLayerOptions checked_transformer(Builder& b, TransformerLayerOptions options,
                                            Origin origin) {
  if (options.activation != "relu" && options.activation != "gelu") {
    Draft::of(b).refuse(origin,
                        "the activation is " + quote(options.activation) + ", not relu or gelu");
  }
  return options;
}

MultiheadAttention attention_part(Builder& b, int64_t width, int64_t heads,
                                  const TransformerLayerOptions& options, Origin origin) {
  return {b,
          width,
          heads,
          {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first},
          origin};
}

LayerNorm norm_part(Builder& b, int64_t width, const TransformerLayerOptions& options,
                    Origin origin) {
  return {b, {width}, {options.epsilon, options.bias}, origin};
}

// These take either kind of layer.

Var dropped_in(const auto& layer, const Var& x) {
  return layer.training() && layer.options.dropout > 0 ? dropout(x, layer.options.dropout) : x;
}

Var with_residual(const auto& layer, const LayerNorm& norm, const Var& x,
                  FunctionRef<Var(const Var&)> part) {
  if (layer.options.norm_first) return x + dropped_in(layer, part(norm(x)));
  return norm(x + dropped_in(layer, part(x)));
}

Var with_feedforward(const auto& layer, const LayerNorm& norm, const Var& x) {
  return with_residual(layer, norm, x, [&](const Var& in) {
    const Var wide = layer.linear1(in);
    return layer.linear2(
        dropped_in(layer, layer.options.activation == "relu" ? relu(wide) : gelu(wide)));
  });
}

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(Builder& builder, int64_t width, int64_t heads,
                                                 const TransformerLayerOptions& options,
                                                 Origin origin)
    : options(checked_transformer(builder, options, origin)),
      self_attn(add("self_attn", attention_part(builder, width, heads, options, origin))),
      linear1(add("linear1", Linear(builder, width, options.feedforward, {options.bias}, origin))),
      linear2(add("linear2", Linear(builder, options.feedforward, width, {options.bias}, origin))),
      norm1(add("norm1", norm_part(builder, width, options, origin))),
      norm2(add("norm2", norm_part(builder, width, options, origin))) {}

Var TransformerEncoderLayer::forward_ops(const Var& x) const {
  return (*this)(x, AttendOptions(), caller_of_forward());
}

Var TransformerEncoderLayer::operator()(const Var& x, const AttendOptions& attend,
                                        Origin origin) const {
  const OriginScope scope(norm1.weight.builder(), origin);
  const LayerScope layer(*this, norm1.weight.builder());
  const Var mixed =
      with_residual(*this, norm1, x, [&](const Var& in) { return self_attn(in, attend); });
  return with_feedforward(*this, norm2, mixed);
}

TransformerDecoderLayer::TransformerDecoderLayer(Builder& builder, int64_t width, int64_t heads,
                                                 const TransformerLayerOptions& options,
                                                 Origin origin)
    : options(checked_transformer(builder, options, origin)),
      self_attn(add("self_attn", attention_part(builder, width, heads, options, origin))),
      multihead_attn(add("multihead_attn", attention_part(builder, width, heads, options, origin))),
      linear1(add("linear1", Linear(builder, width, options.feedforward, {options.bias}, origin))),
      linear2(add("linear2", Linear(builder, options.feedforward, width, {options.bias}, origin))),
      norm1(add("norm1", norm_part(builder, width, options, origin))),
      norm2(add("norm2", norm_part(builder, width, options, origin))),
      norm3(add("norm3", norm_part(builder, width, options, origin))) {}

Var TransformerDecoderLayer::operator()(const Var& x, const Var& memory,
                                        const AttendOptions& attend,
                                        const AttendOptions& attend_memory, Origin origin) const {
  Builder& b = norm1.weight.builder();
  const OriginScope scope(b, origin);
  const LayerScope layer(*this, b);
  if (attend_memory.cache) {
    Draft::of(b).refuse(origin, "the memory cannot have a cache, which would get it on each call");
  }
  const Var mixed =
      with_residual(*this, norm1, x, [&](const Var& in) { return self_attn(in, attend); });
  const Var informed = with_residual(*this, norm2, mixed, [&](const Var& in) {
    return multihead_attn(in, memory, memory, attend_memory);
  });
  return with_feedforward(*this, norm3, informed);
}

}  // namespace sluice::nn
