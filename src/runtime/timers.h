#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>
#include <vector>

#include "base/spin_lock.h"
#include "runtime/task.h"

namespace sluice::runtime {

// Nanoseconds on the scheduler's clock.
using Time = int64_t;
inline constexpr Time kNever = std::numeric_limits<Time>::max();

Time steady_time();
// For a condition variable. Deadlines past a century are cut to that, since some builds of
// libstdc++ convert them to the calendar, where they would overflow into the past.
std::chrono::steady_clock::time_point as_time_point(Time deadline);
// Several times cheaper to read than steady_time(), but up to 10 ms behind.
Time coarse_time();
// Saturates; NaN and anything below 0 mean 0.
Time after_ms(Time now, double ms);

// The deadlines that one worker has set, at most one per task. A binary heap in which each task
// knows its index, because most timeouts are removed long before they are due. Thread-safe.
class Timers {
 public:
  Time earliest() const { return earliest_.load(); }

  void add(Task& task, Time deadline);
  void remove(Task& task);
  // The task must have a timer, and the world must be stopped.
  Time deadline(const Task& task) const { return heap_[task.timer].deadline; }
  // Ignores housekeeping timers. Only for a simulation, which has at most one housekeeping task.
  Time earliest_of_program() const;
  // Claims the next task that is due, or returns null.
  Task* claim_due(Time now);

 private:
  struct Entry {
    Time deadline;
    Task* task;
  };

  void erase(size_t index);
  void settle(size_t index, Entry entry);
  void publish_earliest();

  SpinLock lock_;
  std::vector<Entry> heap_;
  std::atomic<Time> earliest_{kNever};
};

}  // namespace sluice::runtime
