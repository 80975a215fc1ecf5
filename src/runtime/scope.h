#pragma once

#include <atomic>

#include "base/function_ref.h"
#include "base/spin_lock.h"
#include "runtime/per_worker.h"
#include "runtime/task.h"

namespace sluice::runtime {

// Tasks that one task, the owner, can cancel and wait for. Scopes do not know of each other: a
// cancelled task cancels and waits for those that it owns before it ends.
//
// A scope starts with one member list. Once several workers alternate in starting its tasks, each
// worker gets its own list (a shard). There is no total count: the owner waits for one list at a
// time.
class Scope {
 public:
  Scope() = default;
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { delete shards_.load(std::memory_order_relaxed); }

  // For a task that has not run yet. One that joins a cancelled scope is cancelled at once.
  void join(Worker& worker, Task& task);
  // Must be the task's last use of the runtime, since the owner may then free anything.
  void leave(Worker& worker, Task& task);

  void cancel(Worker& worker);
  bool has_cancelled(const Task& member);
  // Returns kDone if the scope is empty; otherwise parks the owner, which calls this again when
  // woken. Cancelling the owner ends the wait, unless the scope itself has been cancelled.
  Outcome wait(Task& owner);

  // The world must be stopped. The first task that joined is visited first.
  void for_each_member(FunctionRef<void(Task&)> visit);

 private:
  struct Shard {
    SpinLock lock;
    bool cancelled = false;
    Task* waiting_owner = nullptr;
    List<Task, InScope> members;
  };

  // Number 0 is `first_`.
  Shard& shard(int number) {
    return number == 0 ? first_ : (*shards_.load(std::memory_order_acquire))[number - 1];
  }
  int shard_count() const;
  void count_joiner(const Worker& worker);
  static void cancel_shard(Worker& worker, Shard& shard);

  Shard first_;
  std::atomic<PerWorker<Shard>*> shards_{nullptr};  // Set once, under first_.lock.
  // Guarded by first_.lock.
  uint16_t last_joiner_ = 0;
  uint8_t changes_of_joiner_ = 0;
  uint8_t awaited_ = 0;
};

}  // namespace sluice::runtime
