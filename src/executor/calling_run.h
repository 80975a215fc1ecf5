#pragma once

#include <memory>
#include <vector>

#include "base/fork.h"

namespace sluice {

namespace runtime {
class Scheduler;
}

class FunctionCall;
class RunState;

// A kernel or callback that has started a run and not yet returned, and so may be waiting for it.
struct StartingCall {
  const runtime::Scheduler* scheduler;
  std::weak_ptr<const StartingCall> outer;
};

// Lives while a run calls the host's code, which stays on one thread.
class CallingRun {
 public:
  // With `function`, the object lives only until that function next leaves its fiber.
  explicit CallingRun(const RunState& run, const FunctionCall* function = nullptr);
  CallingRun(const CallingRun&) = delete;
  CallingRun& operator=(const CallingRun&) = delete;
  // Ends a process that the host's code has forked, since the run has no threads there.
  ~CallingRun();

  // The run whose kernel or callback this thread is in, or null.
  static const RunState* current();
  // The C++ block that this thread is in, or null.
  static const FunctionCall* current_function();
  // For a run that this thread starts. It expires when the kernel or callback returns.
  static std::weak_ptr<const StartingCall> starting_call();
  // The schedulers that have a thread tied up by this thread, or by a call that may be waiting for
  // it.
  static std::vector<const runtime::Scheduler*> held_schedulers();

 private:
  const RunState& run_;
  const FunctionCall* const function_;
  CallingRun*& innermost_;  // Caches the thread_local's address.
  CallingRun* const outer_;
  const MakingProcess process_;
  std::shared_ptr<const StartingCall> starting_call_;
};

}  // namespace sluice
