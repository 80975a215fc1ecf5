#pragma once

#include <utility>

namespace sluice {

class RunState;

// Lives while a run calls the host's code, which stays on one thread.
class CallingRun {
 public:
  explicit CallingRun(const RunState* run) : outer_(std::exchange(current_, run)) {}
  CallingRun(const CallingRun&) = delete;
  CallingRun& operator=(const CallingRun&) = delete;
  ~CallingRun() { current_ = outer_; }

  // The run whose kernel or callback this thread is in, or null.
  static const RunState* current() { return current_; }

 private:
  static inline constinit thread_local const RunState* current_ = nullptr;
  const RunState* outer_;
};

}  // namespace sluice
