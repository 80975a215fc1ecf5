// What the gradients of built-in kernels may ask for, so that one which reads or writes a small
// part of a tensor or a list takes time and memory for that part only.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/backward.h"

namespace sluice {

class BuiltinBackward : public Backward {
 public:
  static BuiltinBackward& of(Backward& backward) {
    return dynamic_cast<BuiltinBackward&>(backward);
  }

  // Whether later uses of the argument have given it a gradient.
  virtual bool has_sum(int arg) = 0;
  // That gradient, or zeros. Add to it in place, and set() the result.
  virtual Var take_sum(int arg) = 0;
  // What `kernel` gives for the first `args` arguments, and then the numbers. It is computed in the
  // forward pass, so the arguments are not kept.
  virtual Var derive(std::string_view kernel, int args, const std::vector<int64_t>& numbers,
                     const Attributes& attributes) = 0;

 protected:
  ~BuiltinBackward() = default;
};

}  // namespace sluice
