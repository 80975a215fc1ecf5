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
// Making a task ready wakes no other worker, since its own worker reaches it within a slice. Others
// are woken only when a worker offers work (its slice was coarse, it begins long work, or it tries
// a split), or by inject().
//
// A worker with fine-grained work polls within microseconds, sooner than a sleeper would wake. So
// while there is such a worker, no sleeper is woken for an injected task or a timer.
class Scheduler {
 public:
  // A worker count that means one worker, no thread and a virtual clock, driven by a Simulation.
  static constexpr int kSimulated = 0;

  // The tasks' memory is charged to `memory`, if given. Throws Error if the threads cannot start.
  explicit Scheduler(int workers, detail::Ref<MemoryBudget> memory = {});
  // All tasks must have ended.
  ~Scheduler();

  int workers() const { return static_cast<int>(workers_.size()); }
  // Like Event::wait_until(), for a host that waits for its run. Spins first if a core is free.
  bool wait_for_workers(Event& event, Time deadline);
  const Cores& cores() const { return cores_allowed_; }
  bool simulated() const { return simulated_; }
  Time now() const { return simulated_ ? virtual_now() : steady_time(); }
  MemoryBudget* memory() const { return memory_.get(); }

  Lookout& lookout() { return lookout_; }

  // Readies a task, from any thread.
  void inject(Task& task);
  // Hints that another thread is about to inject a task.
  void expect_injection();
  // These bracket a call on the blocking pool, whose thread may compete with workers for a core.
  void begin_blocking_call() {
    ++blocking_calls_;
    last_blocking_call_.store(steady_time(), std::memory_order_relaxed);
  }
  void end_blocking_call() { --blocking_calls_; }
  // Hints that other threads may inject at any time, until end_expecting_injections().
  void begin_expecting_injections() { ++expecting_injections_; }
  void end_expecting_injections() { --expecting_injections_; }

  // For a thread that polls, and should do so only on a core that no worker wants. `notify` is
  // called under the scheduler's mutex when a worker goes to sleep and there was no free core
  // before.
  bool has_free_core() const { return awake_ < cores_; }
  void on_core_freed(std::function<void()> notify);

  // Calls `inspect` while all other workers are paused or in long work. Returns false, having done
  // nothing, if the world is already being stopped. `inspect` must use channels as a non-worker
  // thread would.
  bool stop_world(Worker& caller, FunctionRef<void()> inspect);
  // The same for any other thread, or for a worker in long work. Waits for other stops to finish.
  void stop_world_from_outside(FunctionRef<void()> inspect);

 private:
  friend class Lookout;
  friend class Simulation;
  friend class Worker;
  struct Injected;

  Worker& worker(int index) { return *workers_[index]; }
  Time virtual_now() const;
  Task* take_injected();

  // Asks the other workers to watch a deadline of a worker that is asleep or in long work.
  void leave_timer(Time deadline);

  // A worker that is awake without a task is searching. While one is, nobody else need be woken.
  void begin_search() { ++searching_; }
  void end_search();
  bool has_searcher() const { return searching_.load(std::memory_order_relaxed) > 0; }
  // Whether a worker is idle, and would have a core to itself.
  bool has_idle_core() const { return awake_ - searching_ < std::min(workers(), cores_); }
  bool worth_spinning(Time now) const;
  // Sleeps until woken, and then counts as searching again. Returns false if the pool stops.
  bool sleep(Worker& worker);
  void wake_one();
  void recruit_helper();
  void rouse(Worker& worker);

  // Whether there are injected tasks, or an unattended timer that no sleeper watches.
  bool needs_attention() const;
  bool has_work_for_idle_worker() const;
  bool stop_world_as(const Worker* caller, FunctionRef<void()> inspect);
  void stop();

  // Host threads that are spinning, and so occupy cores, because their runs should end soon.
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
