#include "sluice/ops.h"

#include <limits>

#include "builder/sizes.h"
#include "sluice/builder.h"

namespace sluice {
namespace {

std::vector<Operand> followed_by(std::vector<Operand> first, const std::vector<Operand>& rest) {
  for (const Operand& operand : rest) first.push_back(operand);
  return first;
}

Var apply_reduction(const char* kernel, const Var& x, const ReduceOptions& options, Origin origin) {
  return apply(kernel, {x}, {{"axes", options.axes}, {"keepdims", options.keepdims}}, origin);
}

// Two ops that are given the same keys must still draw different numbers.
std::vector<Operand> keys_for_op(Builder& builder, const std::vector<Operand>& keys,
                                 Origin origin) {
  return keys.empty() ? builder.random_keys(origin) : followed_by({builder.unique_key()}, keys);
}

Var apply_random(Builder& builder, const char* kernel, const std::vector<Operand>& sizes,
                 const std::vector<Operand>& keys, Attributes attributes, Origin origin) {
  std::vector<int64_t> known;
  std::vector<Operand> open;
  for (const Operand& size : sizes) {
    const int64_t* number = size.is_number() ? std::get_if<int64_t>(&size.number()) : nullptr;
    known.push_back(number != nullptr && *number >= 0 ? *number : -1);
    if (known.back() == -1) open.push_back(size);
  }
  attributes.emplace("shape", known);
  return builder.apply(kernel, followed_by(open, keys_for_op(builder, keys, origin)), attributes,
                       origin);
}

Var apply_sort(const char* kernel, const Operand& x, const SortOptions& options) {
  return apply(kernel, {x}, {{"axis", options.axis}, {"descending", options.descending}},
               x.origin());
}

Var triangle_of(const Operand& matrices, const Operand& diagonal, bool lower) {
  const Var& x = tensor_of(matrices);
  const OriginScope scope(x.builder(), matrices.origin());
  expect_rank_from(x, 2, "a tensor with a diagonal");
  const Var rows = unsqueeze(positions_below(x.builder(), size_of(x, -2)), 1) + diagonal;
  const Var columns = positions_below(x.builder(), size_of(x, -1));
  const Operand zero = x.type().dtype() == DType::kBool ? Operand(false) : Operand(0);
  return where(lower ? columns <= rows : columns >= rows, x, zero);
}

}  // namespace

Var cast(const Var& x, DType to, Origin origin) { return apply("cast", {x}, {{"to", to}}, origin); }

Var abs(const Var& x, Origin origin) { return apply("abs", {x}, {}, origin); }
Var sign(const Var& x, Origin origin) { return apply("sign", {x}, {}, origin); }
Var floor(const Var& x, Origin origin) { return apply("floor", {x}, {}, origin); }
Var ceil(const Var& x, Origin origin) { return apply("ceil", {x}, {}, origin); }
Var round(const Var& x, Origin origin) { return apply("round", {x}, {}, origin); }
Var exp(const Var& x, Origin origin) { return apply("exp", {x}, {}, origin); }
Var log(const Var& x, Origin origin) { return apply("log", {x}, {}, origin); }
Var sqrt(const Var& x, Origin origin) { return apply("sqrt", {x}, {}, origin); }
Var reciprocal(const Operand& x) { return apply("reciprocal", {x}, {}, x.origin()); }
Var sin(const Var& x, Origin origin) { return apply("sin", {x}, {}, origin); }
Var cos(const Var& x, Origin origin) { return apply("cos", {x}, {}, origin); }
Var erf(const Var& x, Origin origin) { return apply("erf", {x}, {}, origin); }
Var is_nan(const Var& x, Origin origin) { return apply("is_nan", {x}, {}, origin); }
Var is_inf(const Var& x, Origin origin) { return apply("is_inf", {x}, {}, origin); }

Var pow(const Var& base, const Operand& exponent) {
  return apply("pow", {base, exponent}, {}, exponent.origin());
}
Var pow(double base, const Var& exponent, Origin origin) {
  return apply("pow", {base, exponent}, {}, origin);
}
Var minimum(const Operand& a, const Operand& b) { return apply("min", {a, b}, {}, a.origin()); }
Var maximum(const Operand& a, const Operand& b) { return apply("max", {a, b}, {}, a.origin()); }
Var clip(const Var& x, const Operand& low, const Operand& high) {
  return apply("clip", {x, low, high}, {}, low.origin());
}
Var where(const Var& condition, const Operand& if_true, const Operand& if_false) {
  return apply("where", {condition, if_true, if_false}, {}, if_true.origin());
}

Var relu(const Var& x, Origin origin) { return apply("relu", {x}, {}, origin); }
Var gelu(const Var& x, Origin origin) { return apply("gelu", {x}, {}, origin); }
Var gelu_tanh(const Operand& x) {
  return apply("gelu", {x}, {{"approximate", "tanh"}}, x.origin());
}
Var tanh(const Var& x, Origin origin) { return apply("tanh", {x}, {}, origin); }
Var sigmoid(const Var& x, Origin origin) { return apply("sigmoid", {x}, {}, origin); }
Var softplus(const Var& x, Origin origin) { return apply("softplus", {x}, {}, origin); }
Var hard_swish(const Var& x, Origin origin) { return apply("hard_swish", {x}, {}, origin); }
Var leaky_relu(const Var& x, double slope, Origin origin) {
  return apply("leaky_relu", {x}, {{"alpha", slope}}, origin);
}
Var elu(const Var& x, double alpha, Origin origin) {
  return apply("elu", {x}, {{"alpha", alpha}}, origin);
}
Var silu(const Var& x, Origin origin) { return apply("mul", {x, sigmoid(x, origin)}, {}, origin); }
Var hard_sigmoid(const Var& x, Origin origin) {
  return apply("hard_sigmoid", {x}, {{"alpha", 1.0 / 6}}, origin);
}

Var matmul(const Operand& a, const Operand& b) { return apply("matmul", {a, b}, {}, a.origin()); }
Var tril(const Operand& x, const Operand& diagonal) { return triangle_of(x, diagonal, true); }
Var triu(const Operand& x, const Operand& diagonal) { return triangle_of(x, diagonal, false); }

Var reduce_sum(const Var& x, const ReduceOptions& options, Origin origin) {
  return apply_reduction("reduce_sum", x, options, origin);
}
Var reduce_mean(const Var& x, const ReduceOptions& options, Origin origin) {
  return apply_reduction("reduce_mean", x, options, origin);
}
Var reduce_prod(const Var& x, const ReduceOptions& options, Origin origin) {
  return apply_reduction("reduce_prod", x, options, origin);
}
Var reduce_max(const Var& x, const ReduceOptions& options, Origin origin) {
  return apply_reduction("reduce_max", x, options, origin);
}
Var reduce_min(const Var& x, const ReduceOptions& options, Origin origin) {
  return apply_reduction("reduce_min", x, options, origin);
}
Var arg_max(const Var& x, int axis, Origin origin) {
  return apply("arg_max", {x}, {{"axis", axis}, {"keepdims", false}}, origin);
}
Var arg_min(const Var& x, int axis, Origin origin) {
  return apply("arg_min", {x}, {{"axis", axis}, {"keepdims", false}}, origin);
}
std::pair<Var, Var> top_k(const Var& x, const Operand& k, int axis) {
  const std::vector<Var> results = apply_all("top_k", {x, k}, {{"axis", axis}}, k.origin());
  return {results[0], results[1]};
}
Var non_zero(const Var& x, Origin origin) { return apply("non_zero", {x}, {}, origin); }
Var cumsum(const Operand& x, int axis) {
  return apply("cumsum", {x}, {{"axis", axis}}, x.origin());
}
Var sort(const Operand& x, const SortOptions& options) { return apply_sort("sort", x, options); }
Var arg_sort(const Operand& x, const SortOptions& options) {
  return apply_sort("arg_sort", x, options);
}

Var shape(const Var& x, Origin origin) { return apply("shape", {x}, {}, origin); }
Var size(const Var& x, std::optional<int> axis, Origin origin) {
  return apply("size", {x}, axis ? Attributes{{"axis", *axis}} : Attributes{}, origin);
}
Var reshape(const Var& x, const std::vector<Operand>& sizes, Origin origin) {
  return sluice::apply("reshape", followed_by({x}, sizes), {{"allowzero", true}}, origin);
}
Var flatten(const Var& x, int axis, Origin origin) {
  return apply("flatten", {x}, {{"axis", axis}}, origin);
}
Var squeeze(const Var& x, int axis, Origin origin) {
  return apply("squeeze", {x}, {{"axes", axis}}, origin);
}
Var unsqueeze(const Var& x, int axis, Origin origin) {
  return apply("unsqueeze", {x}, {{"axes", axis}}, origin);
}
Var expand(const Var& x, const std::vector<Operand>& sizes, Origin origin) {
  return sluice::apply("expand", followed_by({x}, sizes), {}, origin);
}
Var tile(const Operand& x, const std::vector<Operand>& copies) {
  Var tiled = tensor_of(x);
  const OriginScope scope(tiled.builder(), x.origin());
  while (rank_of(tiled) < std::ssize(copies)) tiled = unsqueeze(tiled, 0);
  int axis = rank_of(tiled) - static_cast<int>(copies.size());
  for (const Operand& count : copies) {
    if (known_integer(count) != 1) {
      std::vector<Operand> sizes = sizes_of(tiled), spread(sizes.size() + 1, 1);
      spread[axis] = count;
      sizes[axis] = size_product(count, sizes[axis]);
      tiled = reshape(expand(unsqueeze(tiled, axis), spread), sizes);
    }
    ++axis;
  }
  return tiled;
}
Var flip(const Operand& x, int axis) {
  return slice(tensor_of(x), axis, {-1, x.origin()}, std::numeric_limits<int64_t>::min(), -1);
}
Var transpose(const Var& x, const std::vector<int64_t>& order, Origin origin) {
  return apply("transpose", {x}, {{"perm", order}}, origin);
}
Var concat(const std::vector<Var>& parts, int axis, Origin origin) {
  const std::vector<Operand> args(parts.begin(), parts.end());
  return sluice::apply("concat", args, {{"axis", axis}}, origin);
}
Var stack(const std::vector<Var>& parts, int axis, Origin origin) {
  std::vector<Var> layers;
  layers.reserve(parts.size());
  for (const Var& part : parts) layers.push_back(unsqueeze(part, axis, origin));
  return concat(layers, axis, origin);
}
std::vector<Var> split(const Var& x, const std::vector<Operand>& sizes, int axis, Origin origin) {
  return apply_all("split", followed_by({x}, sizes), {{"axis", axis}}, origin);
}
Var slice(const Var& x, int axis, const Operand& start, const Operand& end, int64_t step) {
  return apply("slice", {x, start, end}, {{"axes", axis}, {"steps", step}}, start.origin());
}
Var pad(const Var& x, int axis, const Operand& before, const Operand& after,
        const PadOptions& options) {
  return apply("pad", {x, options.value, before, after}, {{"axes", axis}, {"mode", options.mode}},
               before.origin());
}

Var gather(const Var& data, const Operand& indices, int axis) {
  return apply("gather", {data, indices}, {{"axis", axis}}, indices.origin());
}
Var gather_elements(const Var& data, const Var& indices, int axis, Origin origin) {
  return apply("gather_elements", {data, indices}, {{"axis", axis}}, origin);
}
Var scatter(const Var& data, const Operand& indices, const Operand& updates,
            const ScatterOptions& options) {
  return apply("scatter_slices", {data, indices, updates},
               {{"axis", options.axis}, {"reduction", options.reduction}}, indices.origin());
}
Var scatter_elements(const Var& data, const Var& indices, const Var& updates,
                     const ScatterOptions& options, Origin origin) {
  return apply("scatter_elements", {data, indices, updates},
               {{"axis", options.axis}, {"reduction", options.reduction}}, origin);
}
Var one_hot(const Var& indices, const Operand& depth, DType dtype) {
  return apply("one_hot", {indices, depth}, {{"dtype", dtype}}, depth.origin());
}
Var hash_bucket(const Var& x, const Operand& buckets) {
  return apply("hash_bucket", {x, buckets}, {}, buckets.origin());
}

Var fill(Builder& builder, const Operand& value, const std::vector<Operand>& sizes) {
  return builder.apply("fill", followed_by({value}, sizes), {}, value.origin());
}
Var zeros_like(const Var& x, Origin origin) {
  const Operand zero = x.type().dtype() == DType::kBool ? Operand(false) : Operand(0);
  return apply("expand_like", {zero, x}, {}, origin);
}
Var ones_like(const Operand& x) {
  const Operand one = tensor_of(x).type().dtype() == DType::kBool ? Operand(true) : Operand(1);
  return apply("expand_like", {one, x}, {}, x.origin());
}
Var range(Builder& builder, const Operand& start, const Operand& limit, const Operand& step) {
  return builder.apply("range", {start, limit, step}, {}, start.origin());
}

Var random_uniform(Builder& builder, const std::vector<Operand>& sizes,
                   const UniformOptions& options, Origin origin) {
  return apply_random(builder, "random_uniform", sizes, options.keys,
                      {{"low", options.low}, {"high", options.high}, {"dtype", options.dtype}},
                      origin);
}
Var random_normal(Builder& builder, const std::vector<Operand>& sizes, const NormalOptions& options,
                  Origin origin) {
  return apply_random(
      builder, "random_normal", sizes, options.keys,
      {{"mean", options.mean}, {"scale", options.deviation}, {"dtype", options.dtype}}, origin);
}
Var random_categorical(const Var& logits, const std::vector<Operand>& keys, Origin origin) {
  const std::vector<Operand> args =
      followed_by({logits}, keys_for_op(logits.builder(), keys, origin));
  return squeeze(sluice::apply("multinomial", args, {{"dtype", DType::kInt64}}, origin), -1,
                 origin);
}
Var random_permutation(Builder& builder, const Operand& count, const std::vector<Operand>& keys) {
  const Origin origin = count.origin();
  return builder.apply("random_permutation",
                       followed_by({count}, keys_for_op(builder, keys, origin)), {}, origin);
}
Var dropout(const Var& x, const Operand& ratio, const Operand& training,
            const std::vector<Operand>& keys) {
  const Origin origin = ratio.origin();
  return sluice::apply("dropout",
                       followed_by({x, ratio, training}, keys_for_op(x.builder(), keys, origin)),
                       {}, origin);
}

}  // namespace sluice
