#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <thread>
#include <utility>

#include "base/assert.h"
#include "base/function_ref.h"
#include "runtime/run_queue.h"
#include "runtime/timers.h"

namespace sluice::runtime {

struct Job;

// One thread's share of a scheduler. Only the task that it is running may call it.
//
// Work is counted in units of about one interpreted instruction, and a slice ends when its budget
// is spent. How many messages were passed in it tells its grain. Moving a message between cores
// costs about a hundred units, so fine-grained work is faster on one core: a worker lets others
// steal from it only while its work is coarse, and fine-grained workers merge.
class alignas(64) Worker {
 public:
  static constexpr int64_t kSlice = 1 << 15;
  static constexpr int64_t kCoarseGrain = 128;

  Worker(Scheduler& scheduler, int index);

  Scheduler& scheduler() const { return scheduler_; }
  int index() const { return index_; }
  // Every use of the runtime's shared state asks this first, so the invariants are checked here.
  bool solo() const {
    if constexpr (kAssertions) check_may_use_runtime();
    return solo_;
  }

  // Readies a task that the caller has claimed. It runs next here, while its message is in cache.
  void wake(Task& task) {
    if constexpr (kAssertions) check_may_use_runtime();
    SLUICE_ASSERT(!task.waiting(), "a task is claimed before it is woken");
    if (task.scheduler != &scheduler_) [[unlikely]]
      return task.wake_from_outside();
    if (Task* displaced = std::exchange(next_, &task)) push(*displaced, RunQueue::kWoken);
  }
  void spawn(Task& task) {
    if constexpr (kAssertions) check_may_use_runtime();
    count_message();
    push(task, RunQueue::kSpawned);
  }

  void count_message() { ++messages_; }
  // Returns true once the slice is over. The task then calls yield() and returns.
  bool spend(int64_t work) { return (budget_ -= work) <= 0; }
  // For machine code, which counts it down in a register.
  int64_t& budget() { return budget_; }
  void spend_slice() { budget_ = std::min<int64_t>(budget_, 0); }
  // For after a step whose work may have been undercounted: ends a slice that has lasted too long.
  void spend_slice_if_overdue() {
    if (coarse_time() > slice_deadline_) [[unlikely]]
      spend_slice();
  }
  void yield(Task& task) {
    SLUICE_ASSERT(yielded_ == nullptr, "a worker has one yielded task at a time");
    yielded_ = &task;
  }

  // Long work is a stretch in which the task uses nothing of the runtime's, and so others may take
  // its worker's ready tasks, watch the timers, or stop the world without waiting for it.
  // charge() begins it if the work is enough; end_long_work() may be called regardless.
  void charge(int64_t work) {
    if (spend(work) && (work > kSlice / 2 || is_coarse())) begin_long_work();
  }
  void begin_long_work();
  void end_long_work() {
    if (in_long_work()) enter();
  }
  bool in_long_work() const { return !inside_.load(std::memory_order_relaxed); }

  // Suspends the task with its fiber, in the middle of a step, until something wakes it. `publish`
  // arranges for that, as in Fibers::suspend(). Returns the worker that it has woken on.
  // Throws Error, without calling `publish`, if no other fiber can be had.
  [[nodiscard]] Worker& suspend(Task& task, FunctionRef<void(Worker&)> publish);

  // Runs each piece here or on an idle worker, as long work, then rethrows the first exception.
  // `self` is set to the worker on which the task goes on.
  static void parallel_for(Worker*& self, Task& task, int64_t pieces,
                           FunctionRef<void(int64_t piece, Worker&)> piece);

  // Uniform in [0, bound).
  uint32_t random(uint32_t bound) {
    random_ = random_ * 6364136223846793005U + 1442695040888963407U;
    return ((random_ >> 32) * bound) >> 32;
  }

  // Runs tasks on `fiber`, whichever worker that moves to, until the scheduler stops.
  static void carry(Fiber& fiber);

 private:
  friend class Scheduler;
  friend class Simulation;

  enum class Grain : uint8_t { kUnknown, kFine, kCoarse };

  void push(Task& task, RunQueue::Lane lane) {
    const Guard guard(queue_.lock, solo_);
    queue_.push(task, lane);
  }
  bool is_coarse() const { return kSlice - budget_ > messages_ * kCoarseGrain; }
  bool offers_tasks() const { return grain_ == Grain::kCoarse && queue_.size() > 0; }

  void check_may_use_runtime() const;
  void set_slice_deadline();
  Task* next_task();
  Task* pop();
  Task* end_slice();
  void poll();
  void set_grain(Grain grain);
  void offer_work();
  bool merge_into_another();
  Task* find_work();
  Task* search();
  bool steal_from(Worker& victim);
  bool help(Worker& owner);
  void enter();

  Scheduler& scheduler_;
  int64_t budget_ = kSlice;
  int64_t messages_ = 0;
  Time slice_deadline_ = kNever;  // By coarse_time(). A simulation has none.
  Task* next_ = nullptr;          // Kept from thieves, so that a chatty pair needs no lock.
  Task* yielded_ = nullptr;
  Fiber* fiber_ = nullptr;
  uint64_t random_;
  const int index_;
  bool solo_ = false;
  std::thread::id thread_;  // None in a simulation.

  // Others look at these. The grain and the job change only under the queue's lock.
  alignas(64) RunQueue queue_;
  std::atomic<Grain> grain_{Grain::kUnknown};
  std::atomic<Job*> job_{nullptr};
  alignas(64) std::atomic<bool> inside_{true};  // Neither asleep nor in long work.

  // Under the scheduler's mutex.
  std::condition_variable alarm_;
  bool asleep_ = false;
};

// Wakes a claimed task from a worker or, if that is null, from any other thread.
inline void wake(Worker* worker, Task& task, Outcome outcome) {
  task.outcome = outcome;
  if (worker != nullptr) {
    worker->wake(task);
  } else {
    task.wake_from_outside();
  }
}

inline void cancel(Worker* worker, Task& task) {
  if (task.mark_cancelled()) wake(worker, task, Outcome::kCancelled);
}

}  // namespace sluice::runtime
