#include "runtime/thread_transfer.h"

#include "runtime/event.h"

namespace sluice::runtime {
namespace {

// Represents a thread in a channel's wait queue. No scheduler ever runs it.
class ThreadTask final : public Task {
 public:
  ThreadTask() : Task(nullptr) {}
  void run(Worker& /*unused*/) noexcept override { std::terminate(); }
  void wake_from_outside() override { woken_.set(); }

  // Blocks until the parked task is woken or times out, and leaves the result in `outcome`.
  void wait(std::optional<double> timeout_ms) {
    const Time deadline = timeout_ms ? after_ms(steady_time(), *timeout_ms) : kNever;
    if (!woken_.wait_until(deadline) && claim()) {
      outcome = Outcome::kTimedOut;
      return;
    }
    // Someone has claimed the task, if only at the last moment, and the transfer counts.
    woken_.wait_until(kNever);
  }

 private:
  Event woken_;
};

// A non-blocking attempt must not queue, since the channel would then look ready to its other side.
bool may_wait(std::optional<double> timeout_ms) { return !timeout_ms || *timeout_ms > 0; }

}  // namespace

Outcome transfer_on_thread(Channel& channel, Message message, bool sends,
                           std::optional<double> timeout_ms) {
  ThreadTask task;
  Waiter waiter{{}, &task, &channel, message, sends, false};
  if (!may_wait(timeout_ms)) {
    const Channel::Exclusive exclusive(channel, nullptr);
    const Outcome outcome = channel.attempt(nullptr, waiter);
    return outcome == Outcome::kWouldWait ? Outcome::kTimedOut : outcome;
  }
  const Outcome outcome = channel.transfer(nullptr, waiter);
  if (outcome != Outcome::kParked) return outcome;
  task.wait(timeout_ms);
  if (task.outcome == Outcome::kTimedOut) channel.withdraw(nullptr, waiter);
  return task.outcome;
}

Outcome select_on_thread(Select& select, bool prioritized, std::optional<double> timeout_ms) {
  ThreadTask task;
  for (Waiter& each : select.cases()) each.task = &task;
  const Outcome outcome = select.start_on_thread(task, prioritized, may_wait(timeout_ms));
  if (outcome != Outcome::kParked) return outcome;
  task.wait(timeout_ms);
  return select.finish(nullptr, task);
}

}  // namespace sluice::runtime
