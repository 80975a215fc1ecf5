// Extra services for the gradient rules of built-in kernels. With them, the gradient of a kernel
// that touches a small part of a tensor or list takes time and memory for that part only.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/kernel.h"

namespace sluice {

class BuiltinGradient : public Gradient {
 public:
  static BuiltinGradient& of(Gradient& backward) {
    return dynamic_cast<BuiltinGradient&>(backward);
  }

  // False if a user's kernel has taken this name, which was not reserved in release 1.0.
  virtual bool is_builtin(std::string_view kernel) const = 0;
  // Whether later uses of the argument have given it a gradient.
  virtual bool has_sum(int arg) = 0;
  // Takes the argument's accumulated gradient, or zeros. Add to it in place, and set() the result.
  virtual Var take_sum(int arg) = 0;
  // The result of calling `kernel` on the arguments `args`, followed by `numbers`. It is computed
  // in the forward pass, so the arguments need not be kept for the backward pass.
  virtual Var derive(std::string_view kernel, const std::vector<int>& args,
                     const std::vector<int64_t>& numbers, const Attributes& attributes) = 0;

 protected:
  ~BuiltinGradient() = default;
};

}  // namespace sluice
