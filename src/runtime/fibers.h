// The fibers that tasks run on: everything that sluice does with the Boost.Fiber library.
#pragma once

#include <functional>
#include <memory>

#include "base/function_ref.h"
#include "base/limits.h"

namespace sluice::runtime {

class Worker;

// A stack that tasks run on. It may move from one worker's thread to another's while suspended, so
// code on it keeps no thread_local address across a switch, and never switches inside a `catch`.
class Fiber {
 public:
  Worker* worker = nullptr;  // The worker whose thread is running this fiber.
};

// The fibers of one scheduler. Each thread always runs one; the others either hold a task that
// waits in the middle of a step, or are spare.
class Fibers {
 public:
  // Each stack has a guard region below it, large enough to catch even a very large frame.
  static constexpr size_t kStackBytes = limits::kStackBytes;
  static constexpr size_t kGuardBytes = size_t{1} << 20;

  // `body` runs tasks, and returns when the scheduler stops.
  explicit Fibers(std::function<void(Fiber&)> body);
  ~Fibers();

  // Returns a spare fiber for suspend() or serve(). Throws Error if no stack can be allocated.
  Fiber& spare();
  // Takes back a spare fiber that was not used.
  void give_back(Fiber& fiber);

  // Lends the calling thread to the fibers, beginning with `first`, until the scheduler stops.
  void serve(Worker& worker, Fiber& first);

  // Switches to `next`, which first calls `publish`; only then may another thread resume `self`.
  // `publish` lives on the suspended stack, so making `self` resumable must be its last action.
  void suspend(Fiber& self, Fiber& next, FunctionRef<void(Worker&)> publish);
  // Switches to a suspended fiber, and makes `self` spare.
  void resume(Fiber& self, Fiber& suspended);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sluice::runtime
