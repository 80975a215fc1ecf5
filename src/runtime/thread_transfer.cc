#include "runtime/thread_transfer.h"

#include "runtime/event.h"

namespace sluice::runtime {
namespace {

// Stands in a channel's queue for a thread. No scheduler ever runs it.
class ThreadTask final : public Task {
 public:
  ThreadTask() : Task(nullptr) {}
  void run(Worker& /*unused*/) noexcept override { std::terminate(); }
  void wake_from_outside() override { woken.set(); }

  Event woken;
};

}  // namespace

Outcome transfer_on_thread(Channel& channel, Message message, bool sends,
                           std::optional<double> timeout_ms) {
  ThreadTask task;
  Waiter waiter{{}, &task, &channel, message, sends, false};
  const Outcome outcome = channel.transfer(nullptr, waiter);
  if (outcome != Outcome::kParked) return outcome;
  const Time deadline = timeout_ms ? after_ms(steady_time(), *timeout_ms) : kNever;
  if (!task.woken.wait_until(deadline, false) && task.claim()) {
    channel.withdraw(nullptr, waiter);
    return Outcome::kTimedOut;
  }
  // Someone has claimed the task, if only at the last moment, and the transfer counts.
  task.woken.wait_until(kNever, false);
  return task.outcome;
}

}  // namespace sluice::runtime
