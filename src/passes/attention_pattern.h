// Finds attention that is written as separate ops, along with the ops of its backward pass.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "passes/rewriter.h"

namespace sluice::passes {

// The ops of one list that read each value.
using Readers = std::unordered_map<const Value*, std::vector<Op*>>;

// The ops of one attention, all in one span. No other op needs their intermediate values.
struct AttentionOps {
  // An op between the scores and the softmax.
  struct Edit {
    Op* op = nullptr;
    int scores = 0;  // The operand index of the scores.
  };

  std::vector<Op*> forward;  // From matmul(q, k) to matmul(probabilities, v).
  Edit scale, add, fill;     // In this order, if they are there.
  bool clears_nan = false;   // The softmax is followed by where(is_nan(p), 0, p).
  std::vector<Op*> backward;
  Value* grad = nullptr;           // Of the result, if there is a backward pass.
  std::array<Op*, 3> gradients{};  // The ops that compute the gradients of q, k and v, or null.
};

std::optional<AttentionOps> find_attention(Op& scores, const Readers& readers);

// The four ops of y * (grad - reduce_sum(grad * y)) over the last axis, which end with this one.
std::optional<std::array<Op*, 4>> find_softmax_gradient(Op& last);

}  // namespace sluice::passes
