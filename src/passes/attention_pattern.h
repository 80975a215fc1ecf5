// Finds attention that is written out, with the ops that autodiff made of it.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "passes/rewriter.h"

namespace sluice::passes {

// The ops of one list that read each value.
using Readers = std::unordered_map<const Value*, std::vector<Op*>>;

// Nothing else needs any value between these ops, which are all in one span.
struct AttentionOps {
  // An op between the scores and the softmax.
  struct Edit {
    Op* op = nullptr;
    int scores = 0;  // Which of its operands they are.
  };

  std::vector<Op*> forward;  // From matmul(q, k) to matmul(probabilities, v).
  Edit scale, add, fill;     // In this order, if they are there.
  bool clears_nan = false;   // The softmax is followed by where(is_nan(p), 0, p).
  std::vector<Op*> backward;
  Value* grad = nullptr;           // Of the result, if there is a backward pass.
  std::array<Op*, 3> gradients{};  // The ops that give those of q, k and v, where there are any.
};

std::optional<AttentionOps> find_attention(Op& scores, const Readers& readers);

// The four ops of y * (grad - reduce_sum(grad * y)) over the last axis, which end with this one.
std::optional<std::array<Op*, 4>> find_softmax_gradient(Op& last);

}  // namespace sluice::passes
