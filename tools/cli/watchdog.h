#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "sluice/executor.h"

namespace sluice::cli {

// Ends the process on Ctrl-C, SIGTERM or a deadline, even while a kernel or a read is stuck: it
// asks for an orderly stop first, and exits by itself if none comes within a moment. A process has
// one, and it sleeps until something happens.
class Watchdog {
 public:
  Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  // The number of the signal that came, or 0.
  static int signal();
  // Says which signal came, and returns the exit status for it.
  static int report_signal();

  // Counted from now. Whoever sets it is expected to stop by then of their own accord.
  void set_timeout(std::optional<Seconds> timeout);

  // While it lives, a signal calls `stop`, on the watchdog's thread.
  class Stopper {
   public:
    Stopper(Watchdog& watchdog, std::function<void()> stop);
    Stopper(const Stopper&) = delete;
    Stopper& operator=(const Stopper&) = delete;
    ~Stopper();

   private:
    Watchdog& watchdog_;
  };

 private:
  using Clock = std::chrono::steady_clock;

  void watch();

  std::mutex mutex_;
  std::function<void()> stop_;
  std::optional<Clock::time_point> deadline_;
  bool finished_ = false;
  std::thread thread_;
};

}  // namespace sluice::cli
