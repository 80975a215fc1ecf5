#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "runtime/timers.h"

namespace sluice::runtime {

// A one-shot event for ordinary threads. A thread whose wait has succeeded may destroy it.
class Event {
 public:
  void set();
  // Unlike wait_until(), this does not entitle the caller to destroy it.
  bool is_set() const { return set_; }
  // Returns false at the deadline, which is on the steady clock.
  bool wait_until(Time deadline);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> set_{false};
};

}  // namespace sluice::runtime
