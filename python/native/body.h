#pragma once

#include "paused_call.h"

namespace sluice::python {

// What `with b.go():` and the like stand on.
class Body {
 public:
  // How often its ops run, which decides what rebinding a Python name inside it can get wrong.
  enum class Runs { kOnce, kMaybe, kRepeatedly };

  // `emit` calls the builder, and calls open() or function() from there.
  using Emit = std::function<void(Body&)>;
  Body(Builder& builder, Runs runs, Emit emit)
      : builder_(nb::find(builder)), runs_(runs), emit_(std::move(emit)) {}

  nb::any enter();
  void exit(bool has_raised);

  // Returns when the `with` ends. `target` makes what follows `as`.
  void open(FunctionRef<nb::object()> target);
  // A function that does so with its arguments as the target.
  Function function();

 private:
  nb::object builder_;
  Runs runs_;
  Emit emit_;
  nb::object target_;
  nb::object watch_;
  std::unique_ptr<PausedCall> call_;
};

}  // namespace sluice::python
