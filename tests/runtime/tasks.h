// Tasks for testing the runtime without an interpreter.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <mutex>

#include "runtime/event.h"
#include "runtime/scheduler.h"

namespace sluice::runtime {

// Calls `step` each time it runs, until that returns true.
class StepTask final : public Task {
 public:
  using Step = std::function<bool(Worker&, StepTask&)>;

  StepTask(Scheduler& scheduler, Step step) : Task(&scheduler), step_(std::move(step)) {}
  void run(Worker& worker) noexcept override {
    if (step_(worker, *this)) ended.set();
  }
  void join() { ended.wait_until(kNever); }

  Event ended;

 private:
  Step step_;
};

// Uses up a slice as if in messages.
inline void yield_after_fine_slice(Worker& worker, Task& self) {
  for (int i = 0; i < Worker::kSlice; ++i) worker.count_message();
  worker.spend(Worker::kSlice);
  worker.yield(self);
}

// Returns true if it has yielded, and false once its worker's last slice was fine.
inline bool yield_until_fine(Worker& worker, Task& self, bool& has_yielded) {
  if (std::exchange(has_yielded, true) && worker.takes_channels()) return false;
  yield_after_fine_slice(worker, self);
  return true;
}

// Reruns each test on several numbers of workers.
class PoolTest : public testing::TestWithParam<int> {
 protected:
  StepTask& make(StepTask::Step step) {
    const std::lock_guard lock(mutex_);
    return tasks_.emplace_back(scheduler_, std::move(step));
  }
  StepTask& launch(StepTask::Step step) {
    StepTask& task = make(std::move(step));
    scheduler_.inject(task);
    return task;
  }
  StepTask& launch_on_fine_worker(std::function<void(Worker&)> action) {
    return launch(
        [action = std::move(action), has_yielded = false](Worker& worker, Task& self) mutable {
          if (yield_until_fine(worker, self, has_yielded)) return false;
          action(worker);
          return true;
        });
  }

  std::mutex mutex_;
  std::deque<StepTask> tasks_;
  Scheduler scheduler_{GetParam()};
};

}  // namespace sluice::runtime
