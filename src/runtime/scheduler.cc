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
        const UnderBudget counted(memory_.get());
        self.serve(*first);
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
  lookout_.stop();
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
  // This may be the last task, whose end could let the scheduler be destroyed during this call.
  ++injecting_;
  injected_->tasks.push(&task);
  ++injected_count_;
  // A worker checks for injected tasks after its work stops being fine-grained.
  if (fine_workers_ == 0) wake_one();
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

void Scheduler::on_core_freed(std::function<void()> notify) {
  const std::lock_guard lock(mutex_);
  on_core_freed_ = std::move(notify);
}

void Scheduler::leave_timer(Time deadline) {
  Time earliest = unattended_timer_;
  while (deadline < earliest && !unattended_timer_.compare_exchange_weak(earliest, deadline)) {
    relax_cpu();
  }
}

void Scheduler::end_search() {
  // Other workers may have relied on this searcher, which can take only part of their work.
  if (--searching_ > 0 || awake_ == workers()) return;
  if (has_work_for_idle_worker()) wake_one();
}

bool Scheduler::worth_spinning(Time now) const {
  const int searching = searching_.load(std::memory_order_relaxed);
  const int busy = awake_.load(std::memory_order_relaxed) - searching;
  // The threads that would produce the work need cores, and so does each spinning worker.
  const int hosts = spinning_hosts_.load(std::memory_order_relaxed);
  // If every blocking call is older than this, assume that they are waiting, e.g. for input.
  constexpr Time kBlockingCallComputes = 10'000'000;
  const bool calls_compute =
      now - last_blocking_call_.load(std::memory_order_relaxed) < kBlockingCallComputes;
  const int calls = calls_compute ? blocking_calls_.load(std::memory_order_relaxed) : 0;
  if (searching + std::max(busy + hosts + calls, 1) > cores_) return false;
  return busy > 0 || now < injection_expected_until_.load(std::memory_order_relaxed) ||
         expecting_injections_.load(std::memory_order_relaxed) > 0;
}

bool Scheduler::needs_attention() const {
  return injected_count_ > 0 || (unattended_timer_ < watched_until_ && fine_workers_ == 0);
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
  SLUICE_ASSERT(worker.next_ == nullptr && worker.queue_.size() == 0,
                "no task is left with a worker that sleeps");
  // A worker that offers work publishes it and then reads these two counts; here the order is
  // reversed. So either the work is seen below, or that worker sees a sleeper and no searcher, and
  // wakes one.
  --awake_;
  --searching_;
  sleepers_.push_back(&worker);
  worker.asleep_ = true;
  if (has_work_for_idle_worker()) rouse(worker);
  if (on_core_freed_ && awake_ == cores_ - 1) on_core_freed_();

  while (worker.asleep_ && !stopped_) {
    // Stop watching first: the last worker to leave fine work must see that there is no watcher.
    if (watcher_ == &worker) {
      watcher_ = nullptr;
      watched_until_ = kNever;
    }
    const Time deadline = unattended_timer_;
    if (fine_workers_ > 0 || deadline >= watched_until_) {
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
  // Orders the reads after the caller's publishing of the work, and writes to no shared line.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (searching_ > 0 || awake_ == workers()) return;
  std::unique_lock lock(mutex_);
  if (sleepers_.empty() || searching_ > 0) return;
  Worker& sleeper = *sleepers_.back();
  rouse(sleeper);
  lock.unlock();
  sleeper.alarm_.notify_one();
}

void Scheduler::recruit_helper() {
  // A helper without a core of its own would only delay its piece.
  if (awake_ + spinning_hosts_.load(std::memory_order_relaxed) < cores_) wake_one();
}

bool Scheduler::wait_for_workers(Event& event, Time deadline) {
  // Waking a thread takes about kWakingTime. For a run shorter than kShortRun, handing the host's
  // core to a helper and back costs more than the helper gains.
  constexpr Time kWakingTime = 30'000, kShortRun = 150'000;
  const Time start = steady_time();
  const auto spin_for = [&](Time most) {
    while (!event.is_set() && steady_time() < std::min(deadline, start + most)) relax_cpu();
  };
  if (last_wait_was_short_.load(std::memory_order_relaxed)) {
    if (++spinning_hosts_ < cores_) spin_for(kShortRun);
    --spinning_hosts_;
  }
  if (cores_ > 1) spin_for(kWakingTime);
  const bool is_set = event.wait_until(deadline);
  last_wait_was_short_.store(is_set && steady_time() - start < kShortRun,
                             std::memory_order_relaxed);
  return is_set;
}

bool Scheduler::stop_world(Worker& caller, FunctionRef<void()> inspect) {
  return stop_world_as(&caller, inspect);
}

void Scheduler::stop_world_from_outside(FunctionRef<void()> inspect) {
  // Let workers that paused for the last stop resume first, or a looping caller would starve them.
  while (paused_ > 0 || !stop_world_as(nullptr, inspect)) std::this_thread::yield();
}

bool Scheduler::stop_world_as(const Worker* caller, FunctionRef<void()> inspect) {
  if (stopping_world_.exchange(true)) return false;
  // Lend the caller's channels: a worker may need one before it can pause, and the host never
  // pauses.
  const Lending lending;
  for (const auto& worker : workers_) {
    while (worker.get() != caller && !worker->owner_->is_outside()) std::this_thread::yield();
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
