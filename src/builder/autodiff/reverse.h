#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "builder/autodiff/forward_pass.h"
#include "kernels/backward.h"

namespace sluice::building {

// Refuses a Var that is no tensor of floats.
std::vector<Variable*> float_tensors(Draft& draft, const std::vector<Var>& vars, Origin origin);

// One reverse sweep over a forward pass. It is also what each kernel's gradient function sees.
class ReverseSweep final : private Backward {
 public:
  // Looks at the forward pass, which must lead up to the current point.
  ReverseSweep(Draft& draft, const std::vector<Var>& outputs, const std::vector<Var>& inputs,
               Origin origin);

  // Emits the backward pass, and returns the gradients of the inputs.
  std::vector<Var> run(const std::vector<Var>& output_gradients);

 private:
  using Node = ForwardPass::Node;

  int arg_count() const override { return static_cast<int>(node_->in.size()); }
  Var arg(int index) override;
  Var output(int index) override;
  const Attrs& attrs() const override { return op().checked; }
  Var grad(int index) override;
  bool has_grad(int index) const override {
    return index < std::ssize(node_->out) && gradients_.contains(result_value(index));
  }
  bool needs(int arg) const override;
  void set(int arg, Var given) override;

  // The inputs' gradients so far, with null for none.
  using Sums = std::vector<Variable*>;

  const Op& op() const { return *node_->step->op; }
  Sums input_sums() const;
  Var gradient_of_input(size_t input, const std::vector<Sums>& within_loops);
  void follow_flat(const Node& node);
  Value* argument(int index) const;
  Value* result_value(int index) const;
  void differentiate(const Node& node);
  void differentiate_kernel(const Op& op);
  [[noreturn]] void refuse_passing(const Op& op, std::string_view what,
                                   std::string_view remedy) const;
  void pin_across_loops(const Value& value, size_t loops_around_use);
  void accumulate(Value* value, const Var& gradient);
  // As the gradient function is to see it.
  Var shown(const Var& value);
  Var recall(const Value& value, bool after);
  Var zeros_like(const Type& type, FunctionRef<Var()> value);

  Draft& draft_;
  Origin origin_;
  std::string place_;
  std::vector<Variable*> inputs_;
  ForwardPass forward_;
  std::unordered_map<const Value*, Variable*> gradients_;
  std::unordered_map<const Value*, Variable*> kept_;
  // Values that reach the outputs through a kernel like round: their zeros are a true gradient.
  std::unordered_set<const Value*> flat_;
  const Node* node_ = nullptr;
  // A built-in kernel's gradient, like its computation, sees narrow dtypes widened.
  bool widens_ = false;
  std::unordered_map<const Variable*, Variable*> widened_;  // In this step.
};

}  // namespace sluice::building
