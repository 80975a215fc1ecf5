#pragma once

#include <vector>

#include "kernels/kernel.h"
#include "sluice/var.h"

namespace sluice {

// One kernel op as reverse-mode differentiation meets it. Its gradient function emits ordinary ops
// that turn the gradients of the results into those of the arguments.
class Backward {
 public:
  virtual int arg_count() const = 0;
  // The values as they were when the op ran. A literal argument is a scalar variable here.
  virtual Var arg(int index = 0) = 0;
  virtual Var output(int index = 0) = 0;
  virtual const Attrs& attrs() const = 0;

  // The gradient of a result: zeros, if the loss does not depend on it.
  virtual Var grad(int index = 0) = 0;
  virtual bool has_grad(int index) const = 0;

  // Whether anything wants this argument's gradient. Emit nothing for one that is not needed.
  virtual bool needs(int arg) const = 0;
  // `gradient` has the argument's dtype and shape. An argument that is never set gets none.
  virtual void set(int arg, Var gradient) = 0;

 protected:
  ~Backward() = default;
};

}  // namespace sluice
