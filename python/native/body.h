#pragma once

#include "paused_call.h"

namespace sluice::python {

// The context manager behind `with b.go():` and similar calls.
class Body {
 public:
  // How often its ops run, which decides what rebinding a Python name inside it can get wrong.
  enum class Runs { kOnce, kMaybe, kRepeatedly };

  // `emit` calls a builder method, whose callback must call open() or be function().
  using Emit = std::function<void(Body&)>;
  Body(Builder& builder, Runs runs, Emit emit)
      : builder_(nb::find(builder)), runs_(runs), emit_(std::move(emit)) {}

  nb::any enter();
  void exit(bool has_raised);

  // Pauses until the `with` ends. `target` makes the object that `as` binds.
  void open(FunctionRef<nb::object()> target);
  // Returns a Function that calls open() with its arguments as the target.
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
