// The builder takes a body as a callback, and Python writes it under `with`. So the builder's
// function runs on a stack of its own, and pauses in the callback until the `with` ends. Python's
// code only ever runs on the thread's own stack, whose bounds the interpreter checks.
#pragma once

#include <boost/context/fiber.hpp>

#include "building.h"

namespace sluice::python {

// Every function needs the GIL.
class PausedCall {
 public:
  // `call` must call pause() once, unless it throws.
  PausedCall(const Builder& builder, std::function<void(PausedCall&)> call);
  PausedCall(const PausedCall&) = delete;
  PausedCall& operator=(const PausedCall&) = delete;
  ~PausedCall() { abandon(); }

  // Called on Python's stack. start() and finish() rethrow what the call throws.
  void start();
  void finish();
  // Unwinds the call, after unwinding the same builder's calls that began later.
  void abandon() noexcept;

  // Called on the call's own stack.
  void pause();
  void run_on_python_stack(FunctionRef<void()> work);

 private:
  void resume();

  const Builder* builder_;
  std::function<void(PausedCall&)> call_;
  boost::context::fiber own_;
  boost::context::fiber python_;
  const FunctionRef<void()>* errand_ = nullptr;
  std::exception_ptr failure_;  // To be rethrown on the other stack.
};

}  // namespace sluice::python
