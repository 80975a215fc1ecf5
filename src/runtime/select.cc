#include "runtime/select.h"

#include <algorithm>
#include <new>

#include "runtime/scheduler.h"

namespace sluice::runtime {
namespace {

// Holds the locks of all of a select's channels, taken in order of address so that two selects
// cannot each wait for the other.
class ChannelLocks {
 public:
  ChannelLocks(std::span<Select::Case> cases, bool solo) {
    if (solo) return;
    auto** first = reinterpret_cast<Channel**>(cases.data() + cases.size());
    Channel** last = std::ranges::transform(cases, first, &Waiter::channel).out;
    std::sort(first, last, std::less());
    channels_ = {first, std::unique(first, last)};
    for (Channel* channel : channels_) channel->lock().lock();
  }
  ChannelLocks(const ChannelLocks&) = delete;
  ChannelLocks& operator=(const ChannelLocks&) = delete;
  ~ChannelLocks() {
    for (Channel* channel : channels_) channel->lock().unlock();
  }

 private:
  std::span<Channel*> channels_;
};

}  // namespace

Outcome Select::start(Worker& worker, Task& task, bool prioritized, double timeout_ms) {
  // The task can be woken as soon as it begins to wait. This keeps its next run from tearing down
  // the cases, or freeing the channels, until the last of their locks has been released.
  const Guard parking(task.parking, worker.solo());
  const ChannelLocks locks(cases(), worker.solo());
  const Outcome outcome = poll(worker, prioritized);
  if (outcome != Outcome::kWouldWait) return outcome;
  return timeout_ms == kDoNotWait ? Outcome::kTimedOut : park(worker, task, timeout_ms);
}

Outcome Select::poll(Worker& worker, bool prioritized) {
  Case* cases = storage();
  for (uint32_t i = 0; i < count_; ++i) {
    // The first ready case of a random order is uniform among the ready ones. The order is drawn
    // only as far as it is needed.
    if (!prioritized)
      std::swap(cases[i].poll_order, cases[i + worker.random(count_ - i)].poll_order);
    const Case& next = cases[cases[i].poll_order];
    const Outcome outcome = next.channel->attempt(&worker, next);
    if (outcome != Outcome::kWouldWait) {
      chosen_ = next.id;
      return outcome;
    }
  }
  return Outcome::kWouldWait;
}

Outcome Select::park(Worker& worker, Task& task, double timeout_ms) {
  // Any thread may cancel a task that only sleeps.
  if (!task.begin_wait(worker.solo() && count_ > 0)) return Outcome::kCancelled;
  has_timeout_ = timeout_ms > 0;
  try {
    Scheduler& scheduler = worker.scheduler();
    if (has_timeout_) {
      scheduler.timers().add(task, after_ms(scheduler.now(), timeout_ms), worker.solo());
    }
  } catch (const std::bad_alloc&) {
    // Unless it has just been cancelled, and so belongs to another, the task never waited.
    if (task.claim(false)) throw;
  }
  // In the polled order, so that two cases on one channel have equal chances here too.
  for (const Case& polled : cases()) {
    Case& next = storage()[polled.poll_order];
    next.channel->enqueue(next);
  }
  return Outcome::kParked;
}

Outcome Select::finish(Worker& worker, Task& task) {
  const Guard parking(task.parking, worker.solo());
  for (Case& each : cases()) each.channel->withdraw(&worker, each);
  if (has_timeout_) worker.scheduler().timers().remove(task, worker.solo());
  if (task.outcome == Outcome::kDone || task.outcome == Outcome::kClosed) {
    chosen_ = static_cast<Case*>(task.served)->id;
  }
  return task.outcome;
}

}  // namespace sluice::runtime
