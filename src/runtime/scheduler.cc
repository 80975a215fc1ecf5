#include "runtime/scheduler.h"

#include <boost/lockfree/queue.hpp>
#include <sys/prctl.h>

#include <algorithm>
#include <chrono>

#include "base/fail.h"
#include "base/machine.h"
#include "runtime/own_thread.h"
#include "runtime/tagged_node_allocator.h"

namespace sluice::runtime {

struct Scheduler::Injected {
  boost::lockfree::queue<Task*, boost::lockfree::allocator<TaggedNodeAllocator<Task*>>> tasks{64};
};

void Task::wake_from_outside() { scheduler->inject(*this); }

Scheduler::Scheduler(int workers, detail::Ref<MemoryBudget> memory)
    : cores_(usable_cores()),
      simulated_(workers == kSimulated),
      memory_(std::move(memory)),
      fibers_(Worker::carry),
      injected_(std::make_unique<Injected>()),
      awake_(std::max(workers, 1)) {
  for (int i = 0; i < awake_; ++i) workers_.push_back(std::make_unique<Worker>(*this, i));
  if (simulated_) return;
  sleepers_.reserve(workers);
  threads_.reserve(workers);
  Fiber* first = nullptr;
  try {
    for (const auto& worker : workers_) {
      first = &fibers_.spare();
      threads_.emplace_back([this, first, &self = *worker] {
        const OwnThread thread("sluice-worker", *this, &self);
        // By default the kernel may add 50 microseconds to every sleep.
        prctl(PR_SET_TIMERSLACK, 1000);
        self.thread_ = std::this_thread::get_id();
        const UnderBudget counted(memory_.get());
        fibers_.serve(self, *first);
      });
      first = nullptr;
    }
  } catch (const std::exception& error) {
    if (first != nullptr) fibers_.give_back(*first);
    stop();
    fail("cannot start {} workers: {}", workers, error.what());
  }
}

Scheduler::~Scheduler() { stop(); }

void Scheduler::stop() {
  while (injecting_ > 0) std::this_thread::yield();
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    injection_expected_until_ = 0;
    for (Worker* sleeper : sleepers_) sleeper->alarm_.notify_one();
  }
  for (std::thread& thread : threads_) thread.join();
}

void Scheduler::inject(Task& task) {
  // The task may be the last, and its end may destroy the scheduler before this returns.
  ++injecting_;
  injected_->tasks.push(&task);
  ++injected_count_;
  wake_one();
  --injecting_;
}

Task* Scheduler::take_injected() {
  Task* task = nullptr;
  if (injected_count_ <= 0 || !injected_->tasks.pop(task)) return nullptr;
  --injected_count_;
  return task;
}

void Scheduler::expect_injection() {
  constexpr Time kMoments = 100'000;
  injection_expected_until_.store(steady_time() + kMoments, std::memory_order_relaxed);
}

void Scheduler::forbid_solo(Worker& caller) {
  // The caller is awake, so nobody else is solo, or can become so before seeing this.
  if constexpr (kAssertions) caller.check_may_use_runtime();
  ++solo_forbidden_;
  end_solo(caller);
}

void Scheduler::allow_solo() {
  SLUICE_ASSERT(solo_forbidden(), "solo is allowed once for each time that it was forbidden");
  --solo_forbidden_;
}

void Scheduler::on_core_freed(std::function<void()> notify) {
  const std::lock_guard lock(mutex_);
  on_core_freed_ = std::move(notify);
}

bool Scheduler::try_solo() {
  if (awake_ > 1 || solo_forbidden_ > 0) return false;
  const std::lock_guard lock(mutex_);
  has_solo_ = awake_ == 1 && solo_forbidden_ == 0;
  return has_solo_;
}

void Scheduler::end_solo(Worker& worker) {
  if (!std::exchange(worker.solo_, false)) return;
  const std::lock_guard lock(mutex_);
  has_solo_ = false;
}

void Scheduler::end_search() {
  // Others may have left their work to this searcher, which can take only some of it.
  if (--searching_ > 0 || awake_ == workers()) return;
  if (has_work_for_idle_worker()) wake_one();
}

bool Scheduler::worth_spinning(Time now) const {
  const int searching = searching_.load(std::memory_order_relaxed);
  const int busy = awake_.load(std::memory_order_relaxed) - searching;
  // Whoever would provide the work needs a core, and so does each worker that spins.
  if (searching + std::max(busy, 1) > cores_) return false;
  return busy > 0 || now < injection_expected_until_.load(std::memory_order_relaxed) ||
         solo_forbidden_.load(std::memory_order_relaxed) > 0;
}

bool Scheduler::needs_attention() const {
  return injected_count_ > 0 || timers_.earliest() < watched_until_;
}

bool Scheduler::has_work_for_idle_worker() const {
  if (injected_count_ > 0) return true;
  const bool core_free = awake_ < cores_;
  return std::ranges::any_of(workers_, [&](const auto& worker) {
    return worker->offers_tasks() || (core_free && worker->job_ != nullptr);
  });
}

bool Scheduler::sleep(Worker& worker) {
  std::unique_lock lock(mutex_);
  SLUICE_ASSERT(!worker.solo_, "a worker ends its solo before it sleeps");
  SLUICE_ASSERT(worker.next_ == nullptr && worker.queue_.size() == 0,
                "no task is left with a worker that sleeps");
  // Whoever offers work publishes it and then reads these two; here the order is the reverse. So
  // either the work is seen below, or its owner sees a sleeper and no searcher, and wakes one.
  --awake_;
  --searching_;
  sleepers_.push_back(&worker);
  worker.asleep_ = true;
  if (has_work_for_idle_worker()) rouse(worker);
  if (on_core_freed_ && awake_ == cores_ - 1) on_core_freed_();

  while (worker.asleep_ && !stopped_) {
    const Time deadline = timers_.earliest();
    if (has_solo_ || (deadline >= watched_until_ && watcher_ != &worker) || deadline == kNever) {
      if (watcher_ == &worker) {
        watcher_ = nullptr;
        watched_until_ = kNever;
      }
      worker.alarm_.wait(lock);
    } else if (deadline <= steady_time()) {
      rouse(worker);
    } else {
      watcher_ = &worker;
      watched_until_ = deadline;
      worker.alarm_.wait_until(lock, as_time_point(deadline));
    }
  }
  if (!stopped_) return true;
  // The worker comes here again for each spare fiber that it ends.
  if (worker.asleep_) rouse(worker);
  --searching_;
  return false;
}

void Scheduler::rouse(Worker& worker) {
  SLUICE_ASSERT(!has_solo_ || stopped_, "no worker wakes while another is solo");
  std::erase(sleepers_, &worker);
  worker.asleep_ = false;
  ++searching_;
  ++awake_;
  if (watcher_ == &worker) {
    watcher_ = nullptr;
    watched_until_ = kNever;
  }
}

void Scheduler::wake_one() {
  // A write, so that it is ordered after the caller's publishing of the work.
  if (searching_.fetch_add(0) > 0 || awake_ == workers()) return;
  std::unique_lock lock(mutex_);
  if (has_solo_ || sleepers_.empty() || searching_ > 0) return;
  Worker& sleeper = *sleepers_.back();
  rouse(sleeper);
  lock.unlock();
  sleeper.alarm_.notify_one();
}

void Scheduler::recruit_helper() {
  // A helper without a core of its own would only hold its piece back.
  if (awake_ < cores_) wake_one();
}

bool Scheduler::stop_world(Worker& caller, FunctionRef<void()> inspect) {
  return stop_world_as(&caller, inspect);
}

void Scheduler::stop_world_from_outside(FunctionRef<void()> inspect) {
  // Those that paused for the last stop go on first, or a caller in a loop would starve them.
  while (paused_ > 0 || !stop_world_as(nullptr, inspect)) std::this_thread::yield();
}

bool Scheduler::stop_world_as(const Worker* caller, FunctionRef<void()> inspect) {
  if (stopping_world_.exchange(true)) return false;
  for (const auto& worker : workers_) {
    while (worker.get() != caller && worker->inside_) std::this_thread::yield();
  }
  world_stopped_by_ = caller != nullptr ? static_cast<const void*>(caller) : this;
  const auto restart = [](Scheduler* self) {
    self->world_stopped_by_ = nullptr;
    self->stopping_world_ = false;
    self->stopping_world_.notify_all();
  };
  const std::unique_ptr<Scheduler, decltype(restart)> stopped(this, restart);
  inspect();
  return true;
}

}  // namespace sluice::runtime
