// Kernels that only the passes call, for matmul(softmax(edit(matmul(q, k))), v) in FLOAT32 and its
// gradients, where the edits scale and mask the scores. They hold the scores of a few rows at a
// time, and skip keys that are masked out. They decline shapes that they do not expect: see
// ir::Unfused.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/kernel.h"

namespace sluice::dense {

// The operands are q, k, one for each edit, v, and the gradient of the result.
struct AttentionForm {
  enum Factor : uint8_t { kQ, kK, kV, kGrad };
  enum class Scaling : uint8_t { kNone, kMultiplies, kDivides };
  struct Filling {
    bool where;  // The condition's value where a score is replaced.
    float value;
  };

  // Each factor is its operand transposed by this permutation. The operand's last axis must be
  // among the permutation's last two, and for q and the gradient it must be the last.
  std::array<std::vector<int64_t>, 4> orders;
  // The edits, in this order. Their operands are a scalar, an addend and a condition.
  Scaling scaling = Scaling::kNone;
  bool adds = false;
  std::optional<Filling> filling;
  // NaN probabilities, as in a fully masked row, become 0. Only for a forward pass.
  bool clears_nan = false;
};

// Takes no v. Gives true if the scores can be computed without failing.
std::shared_ptr<const Kernel> attention_check_kernel(AttentionForm form);
// The kernel's result has the type `result`, and its axes in the order of q's operand.
std::shared_ptr<const Kernel> attention_kernel(AttentionForm form, Type result);
// Gives the gradients of the operands that are wanted, of q, k and v.
std::shared_ptr<const Kernel> attention_gradient_kernel(AttentionForm form,
                                                        std::array<bool, 3> wanted,
                                                        std::vector<Type> results);

}  // namespace sluice::dense
