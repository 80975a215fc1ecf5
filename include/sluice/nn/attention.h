// Attention and transformer layers, with PyTorch's names, layouts, initialisation and results. An
// option that is an empty Var is left out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sluice/nn.h"

#pragma GCC visibility push(default)
namespace sluice {

struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]. BOOL is true where a query may look, and floats are added
  /// to the scores.
  Var mask;
  /// A query sees no key after its own position. This may be combined with a mask.
  bool causal = false;
  /// For `causal`: the position of the first query among the keys, such as a cache's length.
  Operand first_position = 0;
  /// The probability of zeroing each attention weight, whether training or not.
  double dropout = 0;
  /// By default, 1 / sqrt(the queries' width).
  std::optional<double> scale;
};

/// softmax(query * keyᵀ * scale) * value. The query is [..., queries, width], the key
/// [..., keys, width] and the value [..., keys, any]; the leading axes broadcast. A query from
/// which the mask hides every key gives zeros.
Var scaled_dot_product_attention(const Operand& query, const Var& key, const Var& value,
                                 const AttentionOptions& options = {});

namespace nn {

/// The keys and values of the positions that one attention layer has seen, so that generating the
/// next position need not compute them again. They are variables of the block where it is
/// constructed, and copies share them.
class KeyValueCache {
 public:
  /// Empty, and FLOAT32. `width` is that of one head.
  KeyValueCache(Builder& builder, const Operand& rows, int64_t heads, int64_t width,
                Origin origin = {});

  /// The INT64 number of positions.
  Var length(Origin origin = {}) const;
  /// No gradient passes through the cache.
  void append(const Var& new_keys, const Var& new_values, Origin origin = {}) const;
  void clear(Origin origin = {}) const;

  /// [rows, heads, positions, width]. Assign them to drop positions or to reorder beams.
  const Var keys;
  const Var values;
};

struct MultiheadAttentionOptions {
  /// Of the attention weights, in training.
  double dropout = 0;
  bool bias = true;
  /// The widths of the keys and values, if they differ from that of the queries.
  std::optional<int64_t> key_width;
  std::optional<int64_t> value_width;
  /// Sequences are [rows, positions, width] rather than [positions, rows, width].
  bool batch_first = false;
};

/// What one call of a layer attends to. As in PyTorch's layers, and unlike in AttentionOptions, a
/// BOOL mask is true where a query may NOT look. Floats are added to the scores.
struct AttendOptions {
  /// [queries, keys] or [rows * heads, queries, keys].
  Var mask;
  /// [rows, keys].
  Var key_padding_mask;
  /// A query sees no key after its own position. It needs no mask.
  bool causal = false;
  /// The keys and values are appended to it, and the queries come after what it held. The masks
  /// then cover all of its positions.
  std::optional<KeyValueCache> cache;
};

class MultiheadAttention : public Module {
 public:
  MultiheadAttention(Builder& builder, int64_t width, int64_t heads,
                     const MultiheadAttentionOptions& options = {}, Origin origin = {});

  using Module::operator();
  /// Self-attention.
  Var forward(const Var& x) const override { return forward_ops(x); }
  Var operator()(const Var& x, const AttendOptions& attend, Origin origin = {}) const;
  /// The result has the shape of `query`.
  Var operator()(const Var& query, const Var& key, const Var& value,
                 const AttendOptions& attend = {}, Origin origin = {}) const;

  KeyValueCache make_cache(const Operand& rows) const;

  const int64_t width;
  const int64_t heads;
  const MultiheadAttentionOptions options;
  /// [3 * width, width]. If the keys or values have another width, it is empty and the next three
  /// are used instead.
  const Var in_proj_weight;
  const Var q_proj_weight;
  const Var k_proj_weight;
  const Var v_proj_weight;
  const Var in_proj_bias;
  const Linear out_proj;

 private:
  Var forward_ops(const Var& x) const;
};

struct TransformerLayerOptions {
  /// The width between the two linear layers.
  int64_t feedforward = 2048;
  double dropout = 0.1;
  /// "relu" or "gelu".
  std::string activation = "relu";
  double epsilon = 1e-5;
  /// As in MultiheadAttentionOptions.
  bool batch_first = false;
  /// Applies layer norm to the input of each sublayer, rather than after the residual sum.
  bool norm_first = false;
  bool bias = true;
};

/// Self-attention and then two linear layers, each with a residual connection. With `causal`, it is
/// a layer of a GPT.
class TransformerEncoderLayer : public Module {
 public:
  TransformerEncoderLayer(Builder& builder, int64_t width, int64_t heads,
                          const TransformerLayerOptions& options = {}, Origin origin = {});

  using Module::operator();
  Var forward(const Var& x) const override { return forward_ops(x); }
  Var operator()(const Var& x, const AttendOptions& attend, Origin origin = {}) const;

  const TransformerLayerOptions options;
  const MultiheadAttention self_attn;
  const Linear linear1;
  const Linear linear2;
  const LayerNorm norm1;
  const LayerNorm norm2;

 private:
  Var forward_ops(const Var& x) const;
};

/// The same, with attention to an encoder's output between the two parts.
class TransformerDecoderLayer : public Module {
 public:
  TransformerDecoderLayer(Builder& builder, int64_t width, int64_t heads,
                          const TransformerLayerOptions& options = {}, Origin origin = {});

  /// Only `attend` may have a cache.
  Var operator()(const Var& x, const Var& memory, const AttendOptions& attend = {},
                 const AttendOptions& attend_memory = {}, Origin origin = {}) const;

  const TransformerLayerOptions options;
  const MultiheadAttention self_attn;
  const MultiheadAttention multihead_attn;
  const Linear linear1;
  const Linear linear2;
  const LayerNorm norm1;
  const LayerNorm norm2;
  const LayerNorm norm3;
};

}  // namespace nn
}  // namespace sluice
#pragma GCC visibility pop
