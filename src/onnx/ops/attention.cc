// Attention, written out as the optimizer expects it, and rotary embeddings.
#include <cmath>

#include "onnx/node.h"

namespace sluice::onnx {
namespace {

// [batch, steps, heads * width] as [batch, heads, steps, width].
Term with_heads(const Node& n, const Term& x, std::string_view heads) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3) fail("its inputs must have 3 or 4 axes, not {}", x.rank());
  const int64_t count = n.integer(heads);
  return transpose(reshape(x, {size(x, 0), size(x, 1), count, size(x, 2) / count}), {0, 2, 1, 3});
}

Term without_heads(const Term& x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {size(x, 0), size(x, 2), size(x, 1) * size(x, 3)});
}

// Grouped-query attention: each key or value head serves several consecutive query heads.
Term for_each_head(const Term& x, const Term& heads) {
  if (heads.integer() && heads.integer() == size(x, 1).integer()) return x;
  const Term copies = call("expand", {unsqueeze(x, {2}), 1, 1, heads / size(x, 1), 1, 1});
  return reshape(copies, {size(x, 0), heads, size(x, 2), size(x, 3)});
}

// What is added to the scores, if anything.
Term attention_bias(const Node& n, const Term& q, const Term& keys) {
  const Term open = zero_like(q), closed = number_like(q, -HUGE_VAL);
  Term bias;
  const auto add = [&](const Term& more) { bias = bias.is_given() ? bias + more : more; };
  if (n.has(3)) {
    const Term mask =
        n.in(3).dtype() == DType::kBool ? where(n.in(3), open, closed) : cast(n.in(3), q.dtype());
    add(pad(mask, -1, 0, keys - size(mask, -1), closed));
  }
  if (n.flag("is_causal")) {
    const Term steps = positions(n.writer, size(q, 2));
    add(where(
        positions(n.writer, keys) <= unsqueeze(n.has(4) ? steps + size(n.in(4), 2) : steps, {1}),
        open, closed));
  }
  if (n.has(6)) add(where(positions(n.writer, keys) < along(n.in(6), 0, 4), open, closed));
  return bias;
}

Terms translate_attention(const Node& n) {
  const Term q = widened(with_heads(n, n.in(0), "q_num_heads"));
  Term k = with_heads(n, n.in(1), "kv_num_heads"), v = with_heads(n, n.in(2), "kv_num_heads");
  if (n.has(4)) k = concat({n.in(4), k}, 2);
  if (n.has(5)) v = concat({n.in(5), v}, 2);
  const Term bias = attention_bias(n, q, size(k, 2));
  const Term scale =
      n.has("scale") ? n.real("scale") : 1 / call("sqrt", {cast(size(q, 3), q.dtype())});
  const Term keys = transpose(for_each_head(cast(k, q.dtype()), size(q, 1)), {0, 1, 3, 2});
  const Term values = for_each_head(cast(v, q.dtype()), size(q, 1));
  Terms stages{call("matmul", {q, keys}) * scale};
  stages.push_back(bias.is_given() ? stages[0] + bias : stages[0]);
  const double cap = n.real("softcap", 0);
  stages.push_back(cap > 0 ? call("tanh", {stages[1] / cap}) * cap : stages[1]);
  stages.push_back(call("softmax", {stages[2]}));
  const Term y = call("matmul", {stages[3], values});
  const DType dtype = n.in(0).dtype();
  Terms results{cast(n.in(0).rank() == 3 ? without_heads(y) : y, dtype), k, v};
  const int64_t shown = n.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) unsupported("the qk_matmul_output_mode {}", shown);
  if (n.wants(3)) results.push_back(cast(stages[shown], dtype));
  return results;
}

Term translate_rotary_embedding(const Node& n) {
  const Term x = with_heads(n, n.in(0), "num_heads"), width = size(x, 3);
  const int64_t stated = n.integer("rotary_embedding_dim", 0);
  const Term turned = stated > 0 ? n.writer.constant(stated) : width, half = turned / 2;
  const auto table = [&](size_t input) {
    return unsqueeze(slice(n.has(3) ? gather(n.in(input), n.in(3)) : n.in(input), -1, 0, half),
                     {1});
  };
  const Term cosines = table(1), sines = table(2);
  const bool interleaved = n.flag("interleaved");
  const auto part = [&](int64_t which) {
    return interleaved
               ? call("slice", {x, which, turned}, {{"axes", Integers{3}}, {"steps", Integers{2}}})
               : slice(x, 3, half * which, half * (which + 1));
  };
  const Term a = part(0), b = part(1);
  const Term first = a * cosines - b * sines, second = a * sines + b * cosines;
  Term y = interleaved ? reshape(concat({unsqueeze(first, {4}), unsqueeze(second, {4})}, 4),
                                 joined(sizes(x, 0, 3), {turned}))
                       : concat({first, second}, 3);
  if (stated > 0) y = concat({y, slice(x, 3, turned, width)}, 3);
  return n.in(0).rank() == 3 ? without_heads(y) : y;
}

}  // namespace

Rules attention_rules() {
  return {
      {"Attention",
       "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
       translate_attention},
      {"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", translate_rotary_embedding},
  };
}

}  // namespace sluice::onnx
