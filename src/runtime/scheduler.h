#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/cores.h"
#include "base/memory.h"
#include "runtime/event.h"
#include "runtime/fibers.h"
#include "runtime/lookout.h"
#include "runtime/timers.h"
#include "runtime/worker.h"

namespace sluice::runtime {

// A pool of workers, and the rules by which they sleep and wake.
//
// Readying a task wakes nobody: its own worker will come to it within a slice. Others are woken
// only when a worker offers work (its slice was coarse, it begins long work, or it tries a split),
// or by inject().
//
// A worker whose work is fine looks up within microseconds, sooner than a sleeper would wake. So
// while there is one, nobody is woken for an injected task or a timer.
class Scheduler {
 public:
  // Has one worker but no thread, and a clock that stands still: a Simulation drives both.
  static constexpr int kSimulated = 0;

  // Its tasks work under `memory`, if that is given. Throws Error if the threads cannot be started.
  explicit Scheduler(int workers, detail::Ref<MemoryBudget> memory = {});
  // Every task has ended by now.
  ~Scheduler();

  int workers() const { return static_cast<int>(workers_.size()); }
  // As Event::wait_until(), for a host that waits for its run. It spins at first, if it can.
  bool wait_for_workers(Event& event, Time deadline);
  const Cores& cores() const { return cores_allowed_; }
  bool simulated() const { return simulated_; }
  Time now() const { return simulated_ ? virtual_now() : steady_time(); }
  MemoryBudget* memory() const { return memory_.get(); }

  Lookout& lookout() { return lookout_; }

  // Readies a task, from any thread.
  void inject(Task& task);
  // Says that another thread is likely to inject something within moments.
  void expect_injection();
  // Around a call on a thread of the blocking pool, which may need a core as a worker does.
  void begin_blocking_call() {
    ++blocking_calls_;
    last_blocking_call_.store(steady_time(), std::memory_order_relaxed);
  }
  void end_blocking_call() { --blocking_calls_; }
  // Says that other threads may inject at any time, until the matching call of the second.
  void begin_expecting_injections() { ++expecting_injections_; }
  void end_expecting_injections() { --expecting_injections_; }

  // For a thread that polls, and should do so only on a core that no worker wants. `notify` is
  // called under the scheduler's mutex when a worker goes to sleep and there was no free core
  // before.
  bool has_free_core() const { return awake_ < cores_; }
  void on_core_freed(std::function<void()> notify);

  // Calls `inspect` while no other worker runs a task, except in long work. Returns false, having
  // done nothing, if another worker is doing the same. `inspect` uses channels only as a thread
  // that is no worker would.
  bool stop_world(Worker& caller, FunctionRef<void()> inspect);
  // The same for any other thread, or for a worker in long work. It waits for its turn.
  void stop_world_from_outside(FunctionRef<void()> inspect);

 private:
  friend class Lookout;
  friend class Simulation;
  friend class Worker;
  struct Injected;

  Worker& worker(int index) { return *workers_[index]; }
  Time virtual_now() const;
  Task* take_injected();

  // Has the others watch a deadline of a worker that has gone outside.
  void leave_timer(Time deadline);

  // A worker that is awake without a task is searching. While one is, nobody else need be woken.
  void begin_search() { ++searching_; }
  void end_search();
  bool has_searcher() const { return searching_.load(std::memory_order_relaxed) > 0; }
  // Whether a worker is idle, and would have a core to itself.
  bool has_idle_core() const { return awake_ - searching_ < std::min(workers(), cores_); }
  bool worth_spinning(Time now) const;
  // Stops searching until woken, and then is searching again. Returns false if the pool stops.
  bool sleep(Worker& worker);
  void wake_one();
  void recruit_helper();
  void rouse(Worker& worker);

  // Whether there are injected tasks, or an unattended timer that no sleeper watches.
  bool needs_attention() const;
  bool has_work_for_idle_worker() const;
  bool stop_world_as(const Worker* caller, FunctionRef<void()> inspect);
  void stop();

  // Hosts that expect their runs to end at once, and keep their cores meanwhile.
  alignas(64) std::atomic<int> spinning_hosts_{0};
  std::atomic<bool> last_wait_was_short_{false};

  alignas(64) const Cores cores_allowed_ = Cores::of_process();
  const int cores_;
  const bool simulated_;
  const detail::Ref<MemoryBudget> memory_;
  Time virtual_time_ = 0;  // When the current step began.
  Fibers fibers_;
  std::unique_ptr<Injected> injected_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<std::thread> threads_;
  Lookout lookout_{*this};

  alignas(64) std::atomic<int> injected_count_{0};
  std::atomic<int> injecting_{0};
  std::atomic<bool> stopping_world_{false};
  std::atomic<int> paused_{0};
  // Once the others have paused: the worker that stopped the world, or else this scheduler.
  std::atomic<const void*> world_stopped_by_{nullptr};
  // No later than the first timer of any worker that is asleep or in long work.
  std::atomic<Time> unattended_timer_{kNever};
  alignas(64) std::atomic<int> searching_{0};
  std::atomic<Time> injection_expected_until_{0};
  std::atomic<int> expecting_injections_{0};
  std::atomic<int> blocking_calls_{0};
  std::atomic<Time> last_blocking_call_{0};
  alignas(64) std::atomic<int> fine_workers_{0};

  // Written under the mutex.
  alignas(64) std::mutex mutex_;
  std::vector<Worker*> sleepers_;
  std::atomic<int> awake_;
  bool stopped_ = false;
  std::function<void()> on_core_freed_;
  Worker* watcher_ = nullptr;  // The sleeper that wakes for the unattended timer.
  std::atomic<Time> watched_until_{kNever};
};

}  // namespace sluice::runtime
