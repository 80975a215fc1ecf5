// Attention is emitted as two products around a softmax, which the optimizer may fuse.
#include "sluice/nn/attention.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "base/fail.h"
#include "builder/core/draft.h"
#include "builder/nn/making.h"
#include "builder/sizes.h"
#include "sluice/nn/functional.h"
#include "sluice/ops.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();

// What to add to the scores. A BOOL mask lets a query look where it equals `visible`.
Var additive_mask(const Var& mask, bool visible, DType dtype) {
  const DType given = tensor_of(mask).type().dtype();
  if (is_float(given)) return in_dtype(mask, dtype);
  if (given != DType::kBool) {
    refuse_for(mask, "a mask must be BOOL or floats, not " + to_string(mask.type()));
  }
  return in_dtype(visible ? where(mask, 0.0, kHiddenScore) : where(mask, kHiddenScore, 0.0), dtype);
}

Var causally_visible(const Var& query, const Var& key, const Operand& first_position) {
  Builder& b = query.builder();
  Var own = unsqueeze(positions_below(b, size_of(query, -2)), 1);
  if (known_integer(first_position) != 0) {
    own = own + b.apply("check_range", {first_position, 0}, {{"what", "first_position"}});
  }
  return own >= positions_below(b, size_of(key, -2));
}

// Checks only the sizes that are known at build time.
void check_mask_sizes(const Var& mask, const Var& query, const Var& key) {
  const auto known = [](const Var& x, int back) {
    return back <= rank_of(x) ? x.type().shape()[rank_of(x) - back] : 1;
  };
  for (int back = 1; back <= rank_of(mask); ++back) {
    const int64_t own = known(mask, back), wanted = back == 1 ? known(key, 2) : known(query, back);
    if (own < 0 || own == 1 || wanted < 0 || own == wanted || (back > 2 && wanted == 1)) continue;
    refuse_for(query,
               fmt::format("the mask is {}, which does not broadcast to [..., queries, keys] for "
                           "the query {} and the key {}",
                           to_string(mask.type()), to_string(query.type()), to_string(key.type())));
  }
}

Var scaled_scores(const Var& query, const Var& key, std::optional<double> scale) {
  std::vector<int64_t> order(rank_of(key));
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[order.size() - 2], order.back());
  const Var products = matmul(query, transpose(key, order));
  if (scale) return products * *scale;
  const Operand width = size_of(query, -1);
  if (width.is_number()) return products * (1 / std::sqrt(*known_integer(width)));
  return products / sqrt(cast(width.var(), query.type().dtype()));
}

}  // namespace

Var scaled_dot_product_attention(const Operand& query, const Var& key, const Var& value,
                                 const AttentionOptions& options) {
  const Var& queries = tensor_of(query);
  const OriginScope scope(queries.builder(), query.origin());
  expect_rank_from(queries, 2, "the query");
  expect_rank_from(key, 2, "the key");
  expect_rank_from(value, 2, "the value");
  nn::check_dropout_ratio(queries.builder(), options.dropout, {});

  const Var visible =
      options.causal ? causally_visible(queries, key, options.first_position) : Var();
  Var mask, is_blind;
  if (options.mask.has_value()) {
    expect_rank_from(options.mask, 1, "the mask");
    if (rank_of(options.mask) > std::max(rank_of(queries), rank_of(key))) {
      refuse_for(queries, "the mask has more axes than the scores");
    }
    check_mask_sizes(options.mask, queries, key);
    const Var given = additive_mask(options.mask, true, queries.type().dtype());
    mask = options.causal ? where(visible, given, kHiddenScore) : given;
    // The softmax of a row that is all hidden is NaN, which would spread to every gradient. So such
    // a query sees everything, and its result is dropped. The mask is smaller than the scores.
    is_blind = reduce_min(mask == kHiddenScore, {{-1}, true});
    mask = where(is_blind, 0, mask);
  }

  const Var scores = scaled_scores(queries, key, options.scale);
  Var weights = softmax(mask.has_value() ? scores + mask
                        : options.causal ? where(visible, scores, kHiddenScore)
                                         : scores);
  if (options.dropout > 0) weights = dropout(weights, options.dropout);
  const Var result = matmul(weights, value);
  return is_blind.has_value() ? where(is_blind, 0, result) : result;
}

namespace nn {
namespace {

Var empty_cache(Builder& b, const Operand& rows, int64_t heads, int64_t width, Origin origin) {
  const OriginScope scope(b, origin);
  check_layer_sizes(b, {rows, heads, width}, origin);
  const Type type(DType::kFloat32, {known_integer(rows).value_or(-1), heads, -1, width});
  return b.var(fill(b, 0.0, {rows, heads, 0, width}), type);
}

Var xavier_uniform(Builder& b, int64_t outputs, int64_t inputs, Origin origin) {
  check_layer_sizes(b, {outputs, inputs}, origin);
  const double bound = std::sqrt(6.0 / static_cast<double>(outputs + inputs));
  return random_uniform(b, {outputs, inputs}, {.low = -bound, .high = bound}, origin);
}

bool has_one_width(int64_t width, const MultiheadAttentionOptions& options) {
  return options.key_width.value_or(width) == width && options.value_width.value_or(width) == width;
}

Linear output_projection(Builder& b, int64_t width, bool has_bias, Origin origin) {
  const Var weight = fan_in_uniform(b, {width, width}, width, origin);
  return Linear(weight, has_bias ? filled_weight(b, 0, {width}, origin) : Var(), origin);
}

// The query, key and value after their linear layers. Self-attention takes one product for all.
std::vector<Var> projected_inputs(const MultiheadAttention& layer, const std::vector<Var>& inputs) {
  const std::vector<Operand> thirds(3, layer.width);
  const auto is_query = [&](const Var& input) {
    return building::variable_of(input) == building::variable_of(inputs[0]);
  };
  const bool packed = layer.in_proj_weight.has_value();
  if (packed && std::ranges::all_of(inputs, is_query)) {
    return split(linear(inputs[0], layer.in_proj_weight, layer.in_proj_bias), thirds, 2);
  }
  const std::vector<Var> weights =
      packed ? split(layer.in_proj_weight, thirds)
             : std::vector{layer.q_proj_weight, layer.k_proj_weight, layer.v_proj_weight};
  const std::vector<Var> biases =
      layer.options.bias ? split(layer.in_proj_bias, thirds) : std::vector<Var>(3);
  return {linear(inputs[0], weights[0], biases[0]), linear(inputs[1], weights[1], biases[1]),
          linear(inputs[2], weights[2], biases[2])};
}

// One additive mask that broadcasts to [rows, heads, queries, keys], or nothing.
Var joined_masks(const AttendOptions& attend, const Var& query, const Var& key) {
  if (!attend.mask.has_value() && !attend.key_padding_mask.has_value()) return {};
  const Operand rows = size_of(query, 0), heads = size_of(query, 1);
  const Operand queries = size_of(query, 2), keys = size_of(key, 2);
  Var mask;
  if (attend.mask.has_value()) {
    mask = additive_mask(attend.mask, false, query.type().dtype());
    if (rank_of(mask) == 3) {
      expect_sizes(mask, {size_product(rows, heads), queries, keys}, "the mask");
      mask = reshape(mask, {rows, heads, queries, keys});
    } else {
      expect_sizes(mask, {queries, keys}, "the mask");
    }
  }
  if (!attend.key_padding_mask.has_value()) return mask;
  expect_sizes(attend.key_padding_mask, {rows, keys}, "the key_padding_mask");
  const Var padding = reshape(additive_mask(attend.key_padding_mask, false, query.type().dtype()),
                              {rows, 1, 1, keys});
  return mask.has_value() ? mask + padding : padding;
}

}  // namespace

KeyValueCache::KeyValueCache(Builder& builder, const Operand& rows, int64_t heads, int64_t width,
                             Origin origin)
    : keys(empty_cache(builder, rows, heads, width, origin).named("keys")),
      values(empty_cache(builder, rows, heads, width, origin).named("values")) {}

Var KeyValueCache::length(Origin origin) const { return size(keys, 2, origin); }

void KeyValueCache::append(const Var& new_keys, const Var& new_values, Origin origin) const {
  const OriginScope scope(keys.builder(), origin);
  Draft::of(keys.builder()).overwrite(keys, concat({keys, new_keys}, 2));
  Draft::of(keys.builder()).overwrite(values, concat({values, new_values}, 2));
}

void KeyValueCache::clear(Origin origin) const {
  const OriginScope scope(keys.builder(), origin);
  keys.assign(slice(keys, 2, 0, 0));
  values.assign(slice(values, 2, 0, 0));
}

MultiheadAttention::MultiheadAttention(Builder& builder, int64_t width, int64_t heads,
                                       const MultiheadAttentionOptions& options, Origin origin)
    : width(width),
      heads(heads),
      options(options),
      in_proj_weight(has_one_width(width, options)
                         ? parameter("in_proj_weight",
                                     xavier_uniform(builder, 3 * width, width, origin), origin)
                         : Var()),
      q_proj_weight(
          in_proj_weight.has_value()
              ? Var()
              : parameter("q_proj_weight", xavier_uniform(builder, width, width, origin), origin)),
      k_proj_weight(
          in_proj_weight.has_value()
              ? Var()
              : parameter("k_proj_weight",
                          xavier_uniform(builder, width, options.key_width.value_or(width), origin),
                          origin)),
      v_proj_weight(in_proj_weight.has_value()
                        ? Var()
                        : parameter("v_proj_weight",
                                    xavier_uniform(builder, width,
                                                   options.value_width.value_or(width), origin),
                                    origin)),
      in_proj_bias(options.bias ? parameter("in_proj_bias",
                                            filled_weight(builder, 0, {3 * width}, origin), origin)
                                : Var()),
      out_proj(add("out_proj", output_projection(builder, width, options.bias, origin), origin)) {
  check_dropout_ratio(builder, options.dropout, origin);
  if (heads < 1 || width % heads != 0) {
    Draft::of(builder).refuse(
        origin, fmt::format("a width of {} does not divide into {} heads", width, heads));
  }
}

Var MultiheadAttention::forward_ops(const Var& x) const {
  return (*this)(x, x, x, {}, caller_of_forward());
}

Var MultiheadAttention::operator()(const Var& x, const AttendOptions& attend, Origin origin) const {
  return (*this)(x, x, x, attend, origin);
}

Var MultiheadAttention::operator()(const Var& query, const Var& key, const Var& value,
                                   const AttendOptions& attend, Origin origin) const {
  Builder& b = out_proj.weight.builder();
  const OriginScope scope(b, origin);
  const LayerScope layer(*this, b);
  expect_rank(query, 3, "the query");
  expect_rank(key, 3, "the key");
  expect_rank(value, 3, "the value");
  using Order = std::vector<int64_t>;
  std::vector<Var> parts = projected_inputs(*this, {query, key, value});
  for (Var& part : parts) {  // To [rows, heads, positions, width / heads].
    part = transpose(reshape(part, {size_of(part, 0), size_of(part, 1), heads, width / heads}),
                     options.batch_first ? Order{0, 2, 1, 3} : Order{1, 2, 0, 3});
  }

  AttentionOptions how{.causal = attend.causal, .dropout = training() ? options.dropout : 0};
  if (attend.cache) {
    how.first_position = attend.cache->length();
    attend.cache->append(parts[1], parts[2]);
    parts[1] = attend.cache->keys;
    parts[2] = attend.cache->values;
  }
  how.mask = joined_masks(attend, parts[0], parts[1]);
  const Var mixed = transpose(scaled_dot_product_attention(parts[0], parts[1], parts[2], how),
                              options.batch_first ? Order{0, 2, 1, 3} : Order{2, 0, 1, 3});
  return out_proj(reshape(mixed, {size_of(query, 0), size_of(query, 1), width}));
}

KeyValueCache MultiheadAttention::make_cache(const Operand& rows) const {
  return {out_proj.weight.builder(), rows, heads, width / heads, rows.origin()};
}

}  // namespace nn
}  // namespace sluice
