#pragma once

#include <algorithm>

#include "runtime/scheduler.h"

namespace sluice::runtime {

// Times the stretches of host code between two channel ops of one task. Their length is unknown in
// advance, and reading the clock costs as much as a message. So it samples a few stretches, times
// all of them once they prove long, and predicts the next from a decaying maximum.
class StretchTimer {
 public:
  void begin(Worker& worker) {
    is_short_ = longest_ < kLong && !worker.scheduler().simulated();
    is_short_ ? worker.begin_short_work() : worker.begin_long_work();
    if (longest_ < kWorthTiming && --until_sample_ > 0) return;
    until_sample_ = kSamplePeriod;
    began_ = worker.scheduler().now();
  }

  void end(Worker& worker) {
    is_short_ ? worker.end_short_work() : worker.end_long_work();
    if (began_ == kNever) return;
    const Time taken = worker.scheduler().now() - std::exchange(began_, kNever);
    longest_ = std::max(taken, longest_ - longest_ / 4);
    worker.spend(taken / kNanosecondsPerInstruction);
    worker.spend_slice_if_overdue();
  }

 private:
  static constexpr Time kWorthTiming = 300;
  static constexpr Time kLong = 20'000;
  static constexpr Time kNanosecondsPerInstruction = 2;
  static constexpr int kSamplePeriod = 61;  // Prime, so that samples cover all parts of a loop.

  Time longest_ = 4 * kWorthTiming;
  Time began_ = kNever;
  int until_sample_ = kSamplePeriod;
  bool is_short_ = false;
};

}  // namespace sluice::runtime
