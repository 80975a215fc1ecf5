#include "runtime/scope.h"

#include "runtime/worker.h"

namespace sluice::runtime {

void Scope::join(Worker& worker, Task& task) {
  const Guard guard(lock_, worker.solo());
  task.scope = this;
  members_.push_back(task);
  if (cancelled_) task.mark_cancelled();
}

void Scope::leave(Worker& worker, Task& task) {
  const Guard guard(lock_, worker.solo());
  members_.erase(List<Task, InScope>::s_iterator_to(task));
  if (!members_.empty() || waiting_owner_ == nullptr) return;
  Task& owner = *std::exchange(waiting_owner_, nullptr);
  if (cancelled_ || owner.claim(worker.solo())) wake(&worker, owner, Outcome::kDone);
}

void Scope::cancel(Worker& worker) {
  const Guard guard(lock_, worker.solo());
  if (std::exchange(cancelled_, true)) return;
  // The owner is the caller, so a wait of its that was cut short is over.
  waiting_owner_ = nullptr;
  for (Task& member : members_) runtime::cancel(&worker, member);
}

Outcome Scope::wait(Worker& worker, Task& owner) {
  const Guard guard(lock_, worker.solo());
  if (members_.empty()) return Outcome::kDone;
  if (!cancelled_ && !owner.begin_wait(worker.solo())) return Outcome::kCancelled;
  waiting_owner_ = &owner;
  return Outcome::kParked;
}

}  // namespace sluice::runtime
