#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <thread>
#include <utility>

#include "base/assert.h"
#include "base/function_ref.h"
#include "base/owner.h"
#include "base/spin_lock.h"
#include "runtime/run_queue.h"
#include "runtime/split_policy.h"
#include "runtime/timers.h"

namespace sluice::runtime {

struct Job;

// One thread's share of a scheduler. Only the task that it is running may call it.
//
// Work is counted in units of about one interpreted instruction, and a slice ends when its budget
// is spent. The work per message in a slice is its grain. Moving a message between cores costs
// about a hundred units, so a worker lets others steal freely only while its work is coarse. Fine
// work is split on trial, and merged again if the parts keep using each other's channels.
class alignas(64) Worker {
 public:
  static constexpr int64_t kSlice = 1 << 15;
  static constexpr int64_t kCoarseGrain = 128;
  // The costs of using a channel that another worker used last, and of taking one from its owner.
  static constexpr int64_t kCrossingCost = 128;
  static constexpr int64_t kVisitCost = 512;

  Worker(Scheduler& scheduler, int index);
  ~Worker();

  Scheduler& scheduler() const { return scheduler_; }
  int index() const { return index_; }
  // Every use of a channel calls this first, so the invariants are checked here.
  const Owner& owner() const {
    if constexpr (kAssertions) check_may_use_runtime();
    return *owner_;
  }
  // Owning a channel gains nothing in coarse work, and makes others wait for up to a slice.
  bool takes_channels() const { return takes_channels_; }
  Timers& timers() { return timers_; }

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
  void count_messages(int64_t count) { messages_ += count; }
  void count_crossing(const Owner& other, int64_t cost);
  // Returns true once the slice is over. The task then calls yield() and returns.
  bool spend(int64_t work) { return (budget_ -= work) <= 0; }
  // For native code, which counts the budget down in a register.
  int64_t& budget() { return budget_; }
  Time slice_deadline() const { return slice_deadline_; }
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

  // Long work is a stretch in which the task does not use the runtime. Meanwhile other threads may
  // take this worker's ready tasks and channels, watch its timers, or stop the world without
  // waiting for it. charge() begins long work if `work` is large enough; end_long_work() is safe
  // either way.
  void charge(int64_t work) {
    if (spend(work) && (work > kSlice / 2 || is_coarse())) begin_long_work();
  }
  void begin_long_work();
  void end_long_work() {
    if (in_long_work()) enter();
  }
  bool in_long_work() const { return owner_->is_outside(); }

  // Short work is host code that is expected to return quickly. It is like long work, but the
  // worker keeps its ready tasks unless the scheduler's Lookout finds that it is taking too long.
  void begin_short_work();
  void end_short_work() {
    enter();
    count_short_stretch();
  }
  // For the Lookout. The number is odd during short work, and differs for each stretch.
  uint32_t short_stretch() const { return short_stretches_.load(std::memory_order_relaxed); }
  // Turns that stretch of short work into long work, if it is still running.
  void relieve(uint32_t stretch);

  // Suspends the task with its fiber, in the middle of a step, until something wakes it. `publish`
  // arranges the wake-up, as in Fibers::suspend(). Returns the worker on which the task resumes.
  // Throws Error, without calling `publish`, if no spare fiber is available.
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
  // What thieves may take: kHalf is for the first one only.
  enum class Offer : uint8_t { kNone, kAny, kHalf };

  struct FineSlice {
    int64_t work;
    int64_t crossing_cost;
    bool kept_others_waiting;
  };

  // A worker needs the lock of its own queue only while that is open to thieves.
  class QueueGuard {
   public:
    explicit QueueGuard(Worker& self) : lock_(self.queue_is_open_ ? &self.queue_lock_ : nullptr) {
      if (lock_ != nullptr) lock_->lock();
    }
    QueueGuard(const QueueGuard&) = delete;
    QueueGuard& operator=(const QueueGuard&) = delete;
    ~QueueGuard() {
      if (lock_ != nullptr) lock_->unlock();
    }

   private:
    SpinLock* lock_;
  };

  void push(Task& task, RunQueue::Lane lane) {
    if (queue_is_open_) [[unlikely]]
      return push_under_lock(task, lane);
    queue_.push(task, lane);
  }
  void push_under_lock(Task& task, RunQueue::Lane lane);
  int64_t work_done() const { return kSlice - budget_ - crossing_cost_; }
  bool is_coarse() const { return work_done() > messages_ * kCoarseGrain; }
  bool offers_tasks() const { return offer_ != Offer::kNone && queue_.size() > 0; }

  void count_short_stretch() {
    short_stretches_.store(short_stretch() + 1, std::memory_order_relaxed);
  }

  void serve(Fiber& first);
  void check_may_use_runtime() const;
  void set_slice_deadline();
  Task* next_task();
  Task* pop();
  Task* end_slice();
  void answer_visitors();
  void poll();
  void fire(Timers& timers, Time now);
  void fire_unattended_timers(Time now);
  void call_for_help();
  Task* find_work();
  Task* search();
  bool help(Worker& owner);
  void enter();
  void leave();

  // These are in balancing.cc. The two that take `next` may give it away, with all the ready tasks.
  void set_grain(Grain grain);
  void open_queue();
  bool balance_fine_work(Task& next, const FineSlice& slice);  // False if it gave `next` away.
  bool merge_into_another(Task& next);                         // True if it gave `next` away.
  void set_offer(Offer offer);
  void judge_split();
  void take_inbox();
  bool steal_from(Worker& victim);

  Scheduler& scheduler_;
  int64_t budget_ = kSlice;
  int64_t messages_ = 0;
  Task* next_ = nullptr;  // Kept from thieves, so that a chatty pair needs no lock.
  Task* yielded_ = nullptr;
  Fiber* fiber_ = nullptr;
  Owner* owner_;
  const int index_;
  std::atomic<uint32_t> short_stretches_{0};
  bool queue_is_open_ = false;
  bool takes_channels_;
  Time slice_deadline_ = kNever;  // By coarse_time(). A simulation has none.
  uint64_t random_;
  int64_t crossing_cost_ = 0;  // In this slice.
  const Owner* crossed_with_ = nullptr;
  int answers_ = 0;  // Visits answered in the last few slices.
  SplitPolicy splits_;
  Worker* split_from_ = nullptr;  // Until that split has been judged.
  uint32_t givers_spell_ = 0;
  std::thread::id thread_;  // None in a simulation.
  // A simulation answers no visits, so it needs a new Owner: a reused one may still own channels.
  std::unique_ptr<Owner> simulated_owner_;

  alignas(64) SpinLock queue_lock_;
  RunQueue queue_;
  alignas(64) Timers timers_;

  // Idle workers poll these, so they are on a different cache line from the queue. The first five
  // change only under queue_lock_.
  alignas(64) std::atomic<Grain> grain_{Grain::kUnknown};
  std::atomic<Offer> offer_{Offer::kNone};
  int offered_pause_ = 0;
  std::atomic<Job*> job_{nullptr};
  RunQueue inbox_;                        // From workers that have merged into this one.
  std::atomic<uint32_t> fine_spells_{0};  // How often its grain has ceased to be fine.
  std::atomic<bool> split_paid_{false};   // Set by the worker that took the other half.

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

// The caller holds no lock, and knows that the task will not be freed meanwhile.
void cancel(Worker* worker, Task& task);

}  // namespace sluice::runtime
