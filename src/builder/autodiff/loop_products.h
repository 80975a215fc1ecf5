// The gradient of a weight that a loop multiplies by in every iteration is a sum of small products.
// Concatenating the factors of all iterations makes it one large product, which is several times as
// fast.
#pragma once

#include <optional>

#include "builder/core/draft.h"

namespace sluice::building {

// A linear or a matmul, seen as rows of x times a matrix.
struct WeightedProduct {
  int weight_arg;
  Variable* weight;    // The argument, or what that is the transpose of.
  bool is_transposed;  // The weight is [inputs, outputs], and not [outputs, inputs].
};

// Returns the op as a WeightedProduct, if it is one and its weight satisfies `is_fixed`.
std::optional<WeightedProduct> as_weighted_product(const Op& op,
                                                   FunctionRef<bool(Variable*)> is_fixed);

class LoopProduct {
 public:
  // `backward` is the open loop over whose iterations the gradient is summed.
  LoopProduct(Draft& draft, const Step& backward, const WeightedProduct& product, Origin origin);

  Variable* weight() const { return product_.weight; }
  // A BOOL: whether any iteration was added.
  Variable* reached() const { return reached_; }

  // `reached_if` is as in Adjoint.
  void add_turn(const Var& x, const Var& gradient, Variable* reached_if);
  // Call after the loop.
  Var gradient_of(const Var& weight);

 private:
  Variable* declare(const Step& backward, Op op, const Type& type, const char* hint);
  void append(Variable* list, const Var& rows);

  Draft& draft_;
  WeightedProduct product_;
  Origin origin_;
  Variable* reached_;
  // Matrices that are as wide as the weight's two axes.
  std::array<Variable*, 2> factors_{};
};

}  // namespace sluice::building
