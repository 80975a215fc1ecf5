#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace sluice::runtime {

class Scheduler;

// A thread that finds workers whose short work has turned out to be long, and hands their ready
// tasks and timers to the others. Go's sysmon does the same for a system call that blocks.
//
// It checks every millisecond while there is short work, and otherwise sleeps.
class Lookout {
 public:
  explicit Lookout(Scheduler& scheduler) : scheduler_(scheduler) {}
  ~Lookout() { stop(); }

  // Call before the first short work. Throws OutOfMemory.
  void start();
  void stop();
  // Call after each stretch of short work begins.
  void alert() {
    if (asleep_.load(std::memory_order_relaxed)) [[unlikely]]
      wake();
  }

 private:
  void wake();
  void watch();

  Scheduler& scheduler_;
  std::atomic<bool> asleep_{false};
  std::once_flag started_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace sluice::runtime
