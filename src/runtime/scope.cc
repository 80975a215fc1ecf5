#include "runtime/scope.h"

#include <algorithm>
#include <mutex>
#include <new>

#include "runtime/scheduler.h"

namespace sluice::runtime {

int Scope::shard_count() const {
  const PerWorker<Shard>* shards = shards_.load(std::memory_order_acquire);
  return shards == nullptr ? 1 : 1 + shards->size();
}

void Scope::join(Worker& worker, Task& task) {
  const PerWorker<Shard>* shards = shards_.load(std::memory_order_acquire);
  task.scope = this;
  task.shard = shards == nullptr ? 0 : 1 + worker.index() % UINT8_MAX;
  Shard& joined = shard(task.shard);
  const std::lock_guard lock(joined.lock);
  joined.members.push_back(task);
  if (joined.cancelled) task.try_cancel(nullptr, nullptr);
  if (shards == nullptr && worker.index() != last_joiner_) count_joiner(worker);
}

void Scope::count_joiner(const Worker& worker) {
  // An owner that merely moves to another worker is no reason to allocate.
  constexpr int kChangesBeforeSharding = 8;
  last_joiner_ = worker.index();
  if (++changes_of_joiner_ < kChangesBeforeSharding || shard_count() > 1) return;
  try {
    auto* shards = new PerWorker<Shard>(std::min<int>(worker.scheduler().workers(), UINT8_MAX));
    for (Shard& each : *shards) each.cancelled = first_.cancelled;
    shards_.store(shards, std::memory_order_release);
  } catch (const std::bad_alloc&) {
    changes_of_joiner_ = 0;  // One list will do for now.
  }
}

void Scope::leave(Worker& worker, Task& task) {
  Shard& left = shard(task.shard);
  const std::lock_guard lock(left.lock);
  left.members.erase(List<Task, InScope>::s_iterator_to(task));
  if (left.waiting_owner == nullptr || !left.members.empty()) return;
  Task& owner = *std::exchange(left.waiting_owner, nullptr);
  if (left.cancelled || owner.claim()) wake(&worker, owner, Outcome::kDone);
}

void Scope::cancel(Worker& worker) {
  // Only the owner, who is the caller, sets this. Shards that are made later copy it.
  if (first_.cancelled) return;
  for (int i = 0; i < shard_count(); ++i) cancel_shard(worker, shard(i));
}

bool Scope::has_cancelled(const Task& member) {
  Shard& joined = shard(member.shard);
  const std::lock_guard lock(joined.lock);
  return joined.cancelled;
}

void Scope::cancel_shard(Worker& worker, Shard& shard) {
  Owner* visited = nullptr;
  Owner* next = nullptr;
  const auto cancel_those_in_reach = [&] {
    const std::lock_guard lock(shard.lock);
    shard.cancelled = true;
    // The caller is the owner, so any interrupted wait of the owner is over.
    shard.waiting_owner = nullptr;
    for (Task& member : shard.members) {
      const Task::Cancellation result = member.try_cancel(&worker.owner(), visited);
      if (result.claimed) wake(&worker, member, Outcome::kCancelled);
      if (result.must_visit != nullptr) next = result.must_visit;
    }
  };
  cancel_those_in_reach();
  while ((visited = std::exchange(next, nullptr)) != nullptr) visited->visit(cancel_those_in_reach);
}

Outcome Scope::wait(Task& owner) {
  // Hold all the locks at once. Otherwise a member could start a task in a shard already found
  // empty, and then leave a shard not yet checked.
  const std::lock_guard lock(first_.lock);
  const int count = shard_count();
  for (int i = 1; i < count; ++i) shard(i).lock.lock();
  Outcome outcome = Outcome::kDone;
  // Rotate, so that the owner ends up waiting on a shard with a long-lived member.
  for (int tries = 0; tries < count && outcome == Outcome::kDone; ++tries) {
    awaited_ = (awaited_ + 1) % count;
    Shard& next = shard(awaited_);
    if (next.members.empty()) continue;
    outcome = next.cancelled || owner.begin_wait() ? Outcome::kParked : Outcome::kCancelled;
    if (outcome == Outcome::kParked) next.waiting_owner = &owner;
  }
  for (int i = 1; i < count; ++i) shard(i).lock.unlock();
  return outcome;
}

void Scope::for_each_member(FunctionRef<void(Task&)> visit) {
  for (int i = 0; i < shard_count(); ++i) {
    for (Task& member : shard(i).members) visit(member);
  }
}

}  // namespace sluice::runtime
