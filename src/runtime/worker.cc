#include "runtime/worker.h"

#include <algorithm>

#include "runtime/fibers.h"
#include "runtime/scheduler.h"

namespace sluice::runtime {

Worker::Worker(Scheduler& scheduler, int index)
    : scheduler_(scheduler), random_(steady_time() + index), index_(index) {}

void Worker::carry(Fiber& fiber) {
  for (;;) {
    Worker& worker = *fiber.worker;
    Task* task = worker.next_task();
    if (task == nullptr) return;
    if constexpr (kAssertions) worker.check_may_use_runtime();
    SLUICE_ASSERT(!task->waiting(), "a task that waits is in no queue");
    if (task->fiber == nullptr) [[likely]] {
      worker.fiber_ = &fiber;
      task->run(worker);
    } else {
      worker.scheduler_.fibers_.resume(fiber, *std::exchange(task->fiber, nullptr));
    }
  }
}

// Not inlined, since a fiber may change threads and a compiler may keep the thread's id.
[[gnu::noinline]] void Worker::check_may_use_runtime() const {
  SLUICE_ASSERT(scheduler_.simulated() || std::this_thread::get_id() == thread_,
                "a worker is used only by its own thread");
  SLUICE_ASSERT(inside_, "long work uses nothing of the runtime's");
  const void* stopper = scheduler_.world_stopped_by_;
  SLUICE_ASSERT(stopper == nullptr || stopper == this, "no task runs while the world is stopped");
  SLUICE_ASSERT(solo_ == scheduler_.has_solo_, "no other worker runs beside a solo one");
  SLUICE_ASSERT(!solo_ || scheduler_.awake_ == 1, "the others sleep while a worker is solo");
  SLUICE_ASSERT(!solo_ || !scheduler_.solo_forbidden(), "nobody is solo while that is forbidden");
}

void Worker::set_slice_deadline() {
  // No shorter than a tick of the coarse clock, so that a tick alone never ends a slice.
  constexpr Time kLongestSlice = 10'000'000;
  slice_deadline_ = coarse_time() + kLongestSlice;
}

inline Task* Worker::next_task() {
  constexpr int64_t kSwitchCost = 4;
  if (spend(kSwitchCost) || yielded_ != nullptr) [[unlikely]]
    return end_slice();
  if (next_ != nullptr) return std::exchange(next_, nullptr);
  Task* task = pop();
  return task != nullptr ? task : find_work();
}

inline Task* Worker::pop() {
  const Guard guard(queue_.lock, solo_);
  return queue_.pop();
}

Task* Worker::end_slice() {
  const bool coarse = is_coarse();
  budget_ = kSlice;
  messages_ = 0;
  set_slice_deadline();
  if (next_ != nullptr) push(*std::exchange(next_, nullptr), RunQueue::kWoken);
  poll();

  // The task that yielded is queued only if another takes its place: a thief would otherwise carry
  // it, and all its data, to another core for nothing.
  Task* task = nullptr;
  {
    const Guard guard(queue_.lock, solo_);
    task = queue_.pop_oldest();
    if (task != nullptr && yielded_ != nullptr) queue_.push(*yielded_, RunQueue::kYielded);
    if (task == nullptr) task = yielded_;
    yielded_ = nullptr;
  }
  if (task == nullptr) return find_work();
  if (coarse) {
    if (queue_.size() > 0) offer_work();
  } else if (!solo_) {
    set_grain(Grain::kFine);
    solo_ = scheduler_.try_solo();
    if (!solo_ && index_ > 0) {
      next_ = task;
      return merge_into_another() ? find_work() : std::exchange(next_, nullptr);
    }
  }
  return task;
}

void Worker::poll() {
  if (scheduler_.stopping_world_.load(std::memory_order_relaxed)) enter();
  if (scheduler_.timers_.earliest() != kNever) {
    const Time now = scheduler_.now();
    while (Task* due = scheduler_.timers_.claim_due(now, solo_)) push(*due, RunQueue::kWoken);
  }
  while (Task* task = scheduler_.take_injected()) push(*task, RunQueue::kWoken);
}

void Worker::set_grain(Grain grain) {
  if (grain_.load(std::memory_order_relaxed) == grain) return;
  const Guard guard(queue_.lock, solo_);
  grain_.store(grain, std::memory_order_relaxed);
}

void Worker::offer_work() {
  if (next_ != nullptr) push(*std::exchange(next_, nullptr), RunQueue::kWoken);
  set_grain(Grain::kCoarse);
  scheduler_.end_solo(*this);
  if (queue_.size() > 0 || scheduler_.needs_attention()) scheduler_.wake_one();
}

void Worker::begin_long_work() {
  if (!inside_.load(std::memory_order_relaxed)) return;
  offer_work();
  inside_.store(false, std::memory_order_release);
}

void Worker::enter() {
  // Either this sees the flag, or Scheduler::stop_world() sees that the worker is inside.
  inside_ = true;
  if (!scheduler_.stopping_world_) return;
  ++scheduler_.paused_;
  do {
    inside_ = false;
    scheduler_.stopping_world_.wait(true);
    inside_ = true;
  } while (scheduler_.stopping_world_);
  --scheduler_.paused_;
}

bool Worker::merge_into_another() {
  for (int i = 0; i < index_; ++i) {
    Worker& other = scheduler_.worker(i);
    if (other.grain_ != Grain::kFine) continue;
    // Locks are taken in order of index. A worker gives up kFine under its lock before it looks at
    // its queue for the last time, so nothing is left with one that sleeps.
    const Guard theirs(other.queue_.lock, false);
    if (other.grain_ != Grain::kFine) continue;
    const Guard ours(queue_.lock, false);
    queue_.push(*std::exchange(next_, nullptr), RunQueue::kWoken);
    queue_.move_to(other.queue_);
    return true;
  }
  return false;
}

Task* Worker::find_work() {
  set_grain(Grain::kUnknown);
  poll();
  if (Task* task = pop()) return task;
  scheduler_.end_solo(*this);
  scheduler_.begin_search();
  for (;;) {
    if (Task* task = search()) {
      scheduler_.end_search();
      set_slice_deadline();
      return task;
    }
    inside_ = false;
    const bool running = scheduler_.sleep(*this);
    enter();
    if (!running) return nullptr;
  }
}

Task* Worker::search() {
  // Waking a thread takes tens of microseconds, so it pays to look for about as long first.
  constexpr Time kSpinTime = 100'000;
  constexpr int kPausesPerRound = 4;
  Time give_up = 0;
  for (;;) {
    poll();
    if (next_ != nullptr) return std::exchange(next_, nullptr);
    const int count = scheduler_.workers();
    for (int i = 1; i < count && queue_.size() == 0 && next_ == nullptr; ++i) {
      Worker& other = scheduler_.worker((index_ + i) % count);
      if (steal_from(other) || help(other)) give_up = 0;
    }
    if (next_ != nullptr) continue;
    if (Task* task = queue_.size() > 0 ? pop() : nullptr) return task;
    const Time now = steady_time();
    if (give_up == 0) give_up = now + kSpinTime;
    if (now >= give_up || !scheduler_.worth_spinning(now)) return nullptr;
    for (int i = 0; i < kPausesPerRound; ++i) relax_cpu();
  }
}

bool Worker::steal_from(Worker& victim) {
  constexpr size_t kMostStolen = 16;
  if (!victim.offers_tasks()) return false;
  RunQueue stolen;
  {
    const Guard guard(victim.queue_.lock, false);
    const size_t count = std::min((victim.queue_.size() + 1) / 2, kMostStolen);
    while (stolen.size() < count) stolen.push(*victim.queue_.pop_oldest(), RunQueue::kWoken);
  }
  const Guard guard(queue_.lock, false);
  stolen.move_to(queue_);
  return queue_.size() > 0;
}

Worker& Worker::suspend(Task& task, FunctionRef<void(Worker&)> publish) {
  end_long_work();
  Fiber& self = *fiber_;
  Fiber& next = scheduler_.fibers_.spare();
  task.fiber = &self;
  scheduler_.fibers_.suspend(self, next, publish);
  self.worker->fiber_ = &self;
  return *self.worker;
}

}  // namespace sluice::runtime
