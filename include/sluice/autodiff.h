// Reverse-mode differentiation. It emits ordinary ops at the point of the call, and uses each value
// as it was in the forward pass, even if its variable was assigned or moved since. Gradients pass
// loops, branches, calls and lists. Where one would have to pass a channel, a select or a kernel
// that has none, InvalidProgram names that op's line. docs/gradients.md has the rules.
#pragma once

#include <string>
#include <vector>

#include "sluice/function.h"
#include "sluice/var.h"

#pragma GCC visibility push(default)
namespace sluice {

/// The gradient of a float scalar with respect to each of `inputs`, which are float tensors; an
/// input that `loss` does not depend on gets zeros, which optimizers recognize and skip. Inside a
/// loop that writes to an input, whatever was computed from that input before the loop is a
/// constant.
std::vector<Var> gradients(const Var& loss, const std::vector<Var>& inputs, Origin origin = {});
/// The same from the gradients of several outputs, each with its output's dtype and shape.
std::vector<Var> gradients(const std::vector<Var>& outputs,
                           const std::vector<Var>& output_gradients, const std::vector<Var>& inputs,
                           Origin origin = {});

/// The same value, which gradients treat as a constant.
Var stop_gradient(const Var& value, Origin origin = {});

/// Gradient checkpointing. Returns `function(args)`. The backward pass keeps only the function's
/// inputs, and recomputes the intermediate values that it needs, with the same random numbers.
/// Effects and assignments happen once.
std::vector<Var> recompute(const Function& function, const std::vector<Var>& args,
                           Origin origin = {});

/// A backward pass that runs later, in any block of the same builder, from values saved now.
class BackwardPass {
 public:
  BackwardPass(const std::vector<Var>& outputs, const std::vector<Var>& inputs, Origin origin = {});

  /// What the pass needs, weights included: tensors, and for loops and branches lists of them.
  /// Keep them in variables or send them.
  const std::vector<Var>& saved() const { return saved_; }
  /// Returns the gradients of the inputs, given the values that saved() had in one forward pass.
  std::vector<Var> operator()(const std::vector<Var>& saved,
                              const std::vector<Var>& output_gradients, Origin origin = {}) const;

 private:
  std::string block_;
  std::vector<Var> saved_;
  size_t outputs_;
};

}  // namespace sluice
#pragma GCC visibility pop
