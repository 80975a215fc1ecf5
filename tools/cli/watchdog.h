#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <thread>

#include "sluice/executor.h"

namespace sluice::cli {

// Ends the process on Ctrl-C, SIGTERM or a deadline, even while a kernel or a read is stuck. It
// asks for an orderly stop first, and exits if none comes shortly. A process has one watchdog,
// whose thread sleeps until something happens.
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

  // The timeout counts from now. The caller should stop by then; the watchdog is a fallback.
  void set_timeout(std::optional<Seconds> timeout);

  // Makes the watchdog's messages name this rank.
  static void set_rank(int rank);
  // Ends the process with `status` unless it exits shortly by itself.
  void expect_exit(int status);

  struct Responses {
    std::function<void()> stop;      // For Ctrl-C and SIGTERM, on the watchdog's thread.
    std::function<void()> describe;  // For SIGQUIT, on a thread of its own, since it may wait.
    bool stops_slowly = false;       // If set, only a second signal or the timeout forces exit.
  };

  // Installs these responses to signals for its lifetime.
  class Stopper {
   public:
    Stopper(Watchdog& watchdog, Responses responses);
    Stopper(const Stopper&) = delete;
    Stopper& operator=(const Stopper&) = delete;
    ~Stopper();

   private:
    Watchdog& watchdog_;
  };

 private:
  using Clock = std::chrono::steady_clock;

  void watch();
  void describe_if_asked();

  std::mutex mutex_;
  Responses responses_;
  std::future<void> describing_;
  std::optional<Clock::time_point> deadline_;
  bool finished_ = false;
  std::thread thread_;
};

}  // namespace sluice::cli
