#pragma once

#include "runtime/task.h"

namespace sluice::runtime {

// Tasks that one task, the owner, can cancel and wait for. Scopes do not know of each other: a
// cancelled task cancels and waits for those that it owns before it ends.
class Scope {
 public:
  // A task that joins a cancelled scope is cancelled at once.
  void join(Worker& worker, Task& task);
  // The task's last use of the runtime, since the owner may then free anything.
  void leave(Worker& worker, Task& task);

  void cancel(Worker& worker);
  // Returns kDone if the scope is empty; otherwise parks the owner, who calls this again when
  // woken. Cancelling the owner ends the wait, except for a scope that is cancelled itself.
  Outcome wait(Worker& worker, Task& owner);

  // These are for when the world is stopped.
  bool cancelled() const { return cancelled_; }
  List<Task, InScope>& members() { return members_; }

 private:
  SpinLock lock_;
  bool cancelled_ = false;
  Task* waiting_owner_ = nullptr;
  List<Task, InScope> members_;
};

}  // namespace sluice::runtime
