#pragma once

#include "sluice/attribute.h"
#include "sluice/var.h"

#pragma GCC visibility push(default)
namespace sluice {

/// What a kernel's gradient function is given, while a program is being built. That function emits
/// ordinary ops that turn the gradients of the results into those of the arguments.
class Gradient {
 public:
  /// The values as they were when the kernel ran. A literal argument is a scalar variable here.
  virtual Var arg(int index = 0) = 0;
  virtual Var result(int index = 0) = 0;

  /// The gradient of the loss with respect to a result: zeros, unless has_grad().
  virtual Var grad(int result = 0) = 0;

  /// Whether this argument's gradient is needed. Setting an unneeded gradient is harmless.
  virtual bool needs(int arg) const = 0;
  /// `gradient` has the argument's dtype and shape. An argument that is never set gets none.
  virtual void set(int arg, Var gradient) = 0;

  // These have bodies so that a user's own subclass, as in a test, need not define them.

  virtual int arg_count() const { return 1; }
  virtual const CheckedAttributes& attrs() const {
    static const CheckedAttributes kNone;
    return kNone;
  }
  /// Whether the loss depends on the result.
  virtual bool has_grad(int /*result*/) const { return true; }

 protected:
  ~Gradient() = default;
};

}  // namespace sluice
#pragma GCC visibility pop
