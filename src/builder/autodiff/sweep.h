// What a reverse sweep does at one op without regions, wherever that stands. It is also what each
// kernel's gradient function sees.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "builder/core/draft.h"
#include "kernels/builtin_gradient.h"

namespace sluice::building {

// The gradient of a value, as far as it has been added up.
struct Adjoint {
  bool operator==(const Adjoint&) const = default;

  // Null for zeros. They are a real gradient if the value is reached, as through round.
  Variable* sum = nullptr;
  bool is_reached = false;
  Variable* reached_if = nullptr;  // A BOOL, if being reached is known only at run time.
};

// While it lives, what is emitted is part of a gradient, and is reported at `place`.
class GradientScope {
 public:
  GradientScope(Draft& draft, const std::string& place)
      : draft_(draft), outer_(std::exchange(draft.differentiating, &place)) {}
  GradientScope(const GradientScope&) = delete;
  GradientScope& operator=(const GradientScope&) = delete;
  ~GradientScope() { draft_.differentiating = outer_; }

 private:
  Draft& draft_;
  const std::string* outer_;
};

class Sweep : protected BuiltinGradient {
 protected:
  struct Visit {
    const Op* op = nullptr;
    std::vector<Value*> in;  // Null for a constant.
    std::vector<Value*> out;
    std::vector<Adjoint> gradients;  // Of `out`.
  };
  // Returns the result of applying a kernel, in the forward pass, to the value that needs zeros.
  using Measure = FunctionRef<Var(std::string_view kernel, const Attributes& attributes)>;

  // `place` is where the gradient was asked for.
  Sweep(Draft& draft, Origin origin, std::string place)
      : draft_(draft), origin_(origin), place_(std::move(place)) {}
  ~Sweep() = default;

  virtual bool is_active(const Value* value) const = 0;
  virtual Adjoint& adjoint_of(const Value& value) = 0;
  // Called before a gradient is added to the value's adjoint.
  virtual void expect_gradient(const Value& /*value*/) {}
  // The forward value of an operand or result of `op`, which is the visited op or a recomputed one.
  virtual Var saved(const Value& value, const Op& op, bool is_result) = 0;
  // What the kernel gives just before or after the op visited.
  virtual Var computed(std::string_view kernel, std::vector<ir::Value*> in,
                       const Attributes& attributes, bool after) = 0;
  // Whether to recompute the value instead of saving it, provided that its op only computes.
  virtual bool recomputes(const Value& value) const;

  // Adds what the op gives to the adjoints of its operands. `is_wanted` has a flag for each operand
  // or is empty for all.
  void differentiate(Visit visit, std::vector<bool> is_wanted = {});
  // Adds a gradient to another.
  void add(Adjoint& to, const Adjoint& more);
  // An adjoint without a sum, which is reached wherever one of `adjoints` is.
  Adjoint reach_of(const std::vector<Adjoint>& adjoints);
  Var zeros(const Type& type, Measure measure);
  // A value of the type, with 0 for its unknown sizes.
  Var placeholder(const Type& type);
  [[noreturn]] void refuse_passing(const Op& op, std::string_view what,
                                   std::string_view remedy) const;
  // For an op that is neither a kernel nor a loop or a branch.
  [[noreturn]] void refuse_passing(const Op& op) const;

  Var arg(int index) override;
  Var result(int index) override;
  Var grad(int index) override;
  const Op& op() const { return *visit_.op; }

  Draft& draft_;
  Origin origin_;
  std::string place_;
  // What has been computed again, where the current point can still read it.
  std::unordered_map<const Value*, Variable*> recomputed_;

 private:
  int arg_count() const override { return static_cast<int>(visit_.in.size()); }
  const CheckedAttributes& attrs() const override { return op().checked; }
  bool has_grad(int index) const override;
  bool needs(int arg) const override;
  void set(int arg, Var given) override;
  bool is_builtin(std::string_view kernel) const override {
    return !draft_.kernels->kernel(kernel).is_users;
  }
  bool has_sum(int arg) override;
  Var take_sum(int arg) override;
  Var derive(std::string_view kernel, const std::vector<int>& args,
             const std::vector<int64_t>& numbers, const Attributes& attributes) override;

  Value* argument(int index) const;
  Value* result_value(int index) const;
  void follow_rule();
  // The value as the gradient function should see it.
  Var shown(const Var& value);
  Var recall(const Value& value, const Op& reader, bool is_result);
  void run_again(const Op& maker);
  Var zeros_as(Value* value, bool is_result);

  Visit visit_;
  std::vector<bool> is_wanted_;
  Adjoint reach_;  // Of the op's results.
  // A built-in kernel's gradient, like its computation, sees narrow dtypes widened.
  bool widens_ = false;
  std::unordered_map<const Variable*, Variable*> widened_;  // In this visit.
};

}  // namespace sluice::building
