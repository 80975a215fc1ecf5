#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "builder/autodiff/trace.h"
#include "kernels/backward.h"

namespace sluice::building {

// One reverse sweep over a trace. It is also what each kernel's gradient function sees.
class ReverseSweep final : private Backward {
 public:
  // Looks at the forward pass, which must lead up to the current point.
  ReverseSweep(Draft& draft, const std::vector<Var>& outputs, const std::vector<Var>& inputs,
               Origin origin);

  // Emits the backward pass, and returns the gradients of the inputs.
  std::vector<Var> run(const std::vector<Var>& output_gradients);

 private:
  using Step = Trace::Step;
  using Value = Trace::Value;

  int arg_count() const override { return static_cast<int>(step_->in.size()); }
  Var arg(int index) override;
  Var output(int index) override;
  const Attrs& attrs() const override { return step_->op->checked; }
  Var grad(int index) override;
  bool has_grad(int index) const override {
    return index < std::ssize(step_->out) && gradients_.contains(result(index));
  }
  bool needs(int arg) const override;
  void set(int arg, Var given) override;

  // The inputs' gradients so far, with null for none.
  using Sums = std::vector<Variable*>;

  Sums input_sums() const;
  Var gradient_of_input(size_t input, const std::vector<Sums>& within_loops);
  void follow_flat(const Step& step);
  Value* argument(int index) const;
  Value* result(int index) const;
  void differentiate(Step& step);
  void differentiate_kernel(const Op& op);
  [[noreturn]] void refuse_passing(const Op& op, std::string_view what,
                                   std::string_view remedy) const;
  void pin_across_loops(const Value& value, int loops_around_use);
  void accumulate(Value* value, const Var& gradient);
  // As the gradient function is to see it.
  Var shown(const Var& value);
  Var recall(Value& value, const Step& step, bool after);
  Var zeros_like(const Type& type, FunctionRef<Var()> value);

  Draft& draft_;
  Origin origin_;
  std::string place_;
  std::vector<Variable*> inputs_;
  Trace trace_;
  std::unordered_map<const Value*, Variable*> gradients_;
  std::unordered_map<const Value*, Variable*> kept_;
  // Values that reach the outputs through a kernel like round: their zeros are a true gradient.
  std::unordered_set<const Value*> flat_;
  Step* step_ = nullptr;
  // A built-in kernel's gradient, like its computation, sees narrow dtypes widened.
  bool widens_ = false;
  std::unordered_map<const Variable*, Variable*> widened_;  // In this step.
};

}  // namespace sluice::building
