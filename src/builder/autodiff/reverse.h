#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "builder/autodiff/forward_pass.h"
#include "builder/autodiff/sweep.h"

namespace sluice::building {

// Refuses a Var that is no tensor of floats.
std::vector<Variable*> float_tensors(Draft& draft, const std::vector<Var>& vars, Origin origin);

// One reverse sweep over the steps of a forward pass.
class ReverseSweep final : private Sweep {
 public:
  // Looks at the forward pass, which must lead up to the current point.
  ReverseSweep(Draft& draft, const std::vector<Var>& outputs, const std::vector<Var>& inputs,
               Origin origin);

  // Emits the backward pass, and returns the gradients of the inputs.
  std::vector<Var> run(const std::vector<Var>& output_gradients);

 private:
  using Node = ForwardPass::Node;

  bool is_active(const Value* value) const override { return forward_.is_active(value); }
  Adjoint& adjoint_of(const Value& value) override { return adjoints_[&value]; }
  void expect_gradient(const Value& value) override;
  Var saved(const Value& value, const Op& op, bool is_result) override;
  Var computed(std::string_view kernel, std::vector<ir::Value*> in, const Attributes& attributes,
               bool after) override;

  // The inputs' gradients so far, with null for none.
  using Sums = std::vector<Variable*>;

  Sums input_sums();
  Var gradient_of_input(size_t input, const std::vector<Sums>& within_loops);
  void reverse(const Node& node);
  void reverse_nested(const Node& node, const std::vector<Adjoint>& gradients);
  void pin_across_loops(const Value& value, size_t loops_around_use);

  std::vector<Variable*> inputs_;
  ForwardPass forward_;
  std::unordered_map<const Value*, Adjoint> adjoints_;
  std::unordered_map<const Value*, Variable*> kept_;
  const Node* node_ = nullptr;
};

}  // namespace sluice::building
