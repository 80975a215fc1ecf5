#include "runtime/worker.h"

#include <algorithm>
#include <mutex>

#include "runtime/fibers.h"
#include "runtime/scheduler.h"

namespace sluice::runtime {

Worker::Worker(Scheduler& scheduler, int index)
    : scheduler_(scheduler),
      index_(index),
      takes_channels_(!scheduler.simulated()),
      random_(steady_time() + index),
      simulated_owner_(scheduler.simulated() ? std::make_unique<Owner>() : nullptr) {
  owner_ = simulated_owner_ ? simulated_owner_.get() : &Owner::take(&scheduler);
  if (simulated_owner_) owner_->enter();
}

Worker::~Worker() { owner_->give_back(); }

void Worker::serve(Fiber& first) {
  thread_ = std::this_thread::get_id();
  owner_->bind_to_this_thread();
  enter();
  scheduler_.fibers_.serve(*this, first);
  owner_->leave();
}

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
  SLUICE_ASSERT(!in_long_work(), "long work uses nothing of the runtime's");
  const void* stopper = scheduler_.world_stopped_by_;
  SLUICE_ASSERT(stopper == nullptr || stopper == this, "no task runs while the world is stopped");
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
  if (owner_->has_visitors()) [[unlikely]]
    answer_visitors();
  if (next_ != nullptr) return std::exchange(next_, nullptr);
  Task* task = pop();
  return task != nullptr ? task : find_work();
}

[[gnu::noinline]] void Worker::push_under_lock(Task& task, RunQueue::Lane lane) {
  const std::lock_guard lock(queue_lock_);
  queue_.push(task, lane);
}

inline Task* Worker::pop() {
  const QueueGuard guard(*this);
  return queue_.pop();
}

Task* Worker::end_slice() {
  const bool coarse = is_coarse();
  // Measure first: the tasks queued below do not show whether there is work for two workers.
  const FineSlice slice{work_done(), std::exchange(crossing_cost_, 0), queue_.size() > 0};
  // If other threads keep taking this worker's channels (e.g. for replies), leave them shared.
  constexpr int kMostAnswers = 16;
  takes_channels_ = !coarse && answers_ <= kMostAnswers;
  answers_ -= (answers_ + 7) / 8;
  budget_ = kSlice;
  messages_ = 0;
  set_slice_deadline();
  if (next_ != nullptr) push(*std::exchange(next_, nullptr), RunQueue::kWoken);
  poll();

  // The task that yielded is queued only if another takes its place: a thief would otherwise carry
  // it, and all its data, to another core for nothing.
  Task* task = nullptr;
  {
    const QueueGuard guard(*this);
    task = queue_.pop_oldest();
    if (task != nullptr && yielded_ != nullptr) queue_.push(*yielded_, RunQueue::kYielded);
    if (task == nullptr) task = yielded_;
    yielded_ = nullptr;
  }
  if (task == nullptr) return find_work();
  if (!coarse) return balance_fine_work(*task, slice) ? task : find_work();
  if (queue_.size() > 0) {
    open_queue();
    call_for_help();
  } else if (grain_ == Grain::kFine) {
    set_grain(Grain::kUnknown);
  }
  return task;
}

void Worker::answer_visitors() {
  ++answers_;
  owner_->enter();
}

void Worker::poll() {
  if (scheduler_.stopping_world_.load(std::memory_order_relaxed)) enter();
  if (owner_->has_visitors()) answer_visitors();
  if (inbox_.size() > 0) take_inbox();
  const Time unattended = scheduler_.unattended_timer_;
  if (std::min(timers_.earliest(), unattended) != kNever) {
    const Time now = scheduler_.now();
    fire(timers_, now);
    if (unattended <= now) fire_unattended_timers(now);
  }
  while (Task* task = scheduler_.take_injected()) push(*task, RunQueue::kWoken);
}

void Worker::fire(Timers& timers, Time now) {
  while (Task* due = timers.claim_due(now)) push(*due, RunQueue::kWoken);
}

void Worker::fire_unattended_timers(Time now) {
  // A worker marks itself as outside and then reads this; here the order is reversed. So either the
  // loop below sees that it is outside, or the worker publishes its deadline again.
  if (scheduler_.unattended_timer_.exchange(kNever) == kNever) return;
  for (const auto& other : scheduler_.workers_) {
    if (!other->owner_->is_outside()) continue;
    fire(other->timers_, now);
    scheduler_.leave_timer(other->timers_.earliest());
  }
}

void Worker::call_for_help() {
  if (queue_.size() > 0 || scheduler_.needs_attention()) scheduler_.wake_one();
}

void Worker::begin_long_work() {
  if (in_long_work()) return;
  open_queue();
  leave();
  call_for_help();
}

void Worker::begin_short_work() {
  count_short_stretch();
  owner_->leave_unordered();
  scheduler_.lookout_.alert();
}

void Worker::relieve(uint32_t stretch) {
  if (stretch % 2 == 0) return;
  // The worker cannot re-enter during a visit, so the visitor may change its state.
  owner_->try_visit([&] {
    if (short_stretch() != stretch) return;
    open_queue();
    scheduler_.leave_timer(timers_.earliest());
    call_for_help();
  });
}

void Worker::leave() {
  owner_->leave();
  scheduler_.leave_timer(timers_.earliest());
}

void Worker::enter() {
  // Either this sees the flag, or Scheduler::stop_world() sees that the worker is inside.
  owner_->enter();
  if (!scheduler_.stopping_world_) return;
  ++scheduler_.paused_;
  do {
    owner_->leave();
    scheduler_.stopping_world_.wait(true);
    owner_->enter();
  } while (scheduler_.stopping_world_);
  --scheduler_.paused_;
}

Task* Worker::find_work() {
  set_grain(Grain::kUnknown);
  poll();
  if (Task* task = pop()) return task;
  scheduler_.begin_search();
  for (;;) {
    if (Task* task = search()) {
      scheduler_.end_search();
      set_slice_deadline();
      return task;
    }
    leave();
    const bool running = scheduler_.sleep(*this);
    enter();
    if (!running) return nullptr;
  }
}

Task* Worker::search() {
  // Waking a thread takes tens of microseconds, so it pays to look for about as long first.
  constexpr Time kSpinTime = 100'000;
  // A task that split one kernel mostly splits another soon, and this core's cache holds its part.
  constexpr Time kSpinTimeAfterHelping = 1'000'000;
  constexpr int kPausesPerRound = 4;
  Time give_up = 0;
  for (;;) {
    poll();
    if (next_ != nullptr) return std::exchange(next_, nullptr);
    const int count = scheduler_.workers();
    for (int i = 1; i < count && queue_.size() == 0 && next_ == nullptr; ++i) {
      Worker& other = scheduler_.worker((index_ + i) % count);
      if (steal_from(other)) {
        give_up = 0;
      } else if (help(other)) {
        give_up = steady_time() + kSpinTimeAfterHelping;
      }
    }
    if (next_ != nullptr) continue;
    if (Task* task = queue_.size() > 0 ? pop() : nullptr) return task;
    const Time now = steady_time();
    if (give_up == 0) give_up = now + kSpinTime;
    if (now >= give_up || !scheduler_.worth_spinning(now)) return nullptr;
    for (int i = 0; i < kPausesPerRound; ++i) relax_cpu();
  }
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

void cancel(Worker* worker, Task& task) {
  const Owner* caller = worker == nullptr ? nullptr : &worker->owner();
  Task::Cancellation result = task.try_cancel(caller, nullptr);
  while (Owner* owner = result.must_visit) {
    owner->visit([&] { result = task.try_cancel(caller, owner); });
  }
  if (result.claimed) wake(worker, task, Outcome::kCancelled);
}

}  // namespace sluice::runtime
