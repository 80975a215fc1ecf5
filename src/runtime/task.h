#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/list.h"
#include "runtime/sync.h"

namespace sluice::runtime {

class Fiber;
class Scheduler;
class Scope;
class Worker;
struct Waiter;

struct InQueue;
struct InScope;

enum class Outcome : uint8_t {
  kDone,
  kClosed,
  kTimedOut,
  kCancelled,
  kWouldWait,  // Nothing was done.
  // The task now belongs to whoever wakes it, and may be running elsewhere already: return from
  // run() without touching it.
  kParked,
};

// Something that workers run. It runs on a fiber, and gives that back whenever it waits between two
// of its steps: so a waiting task costs only its own bytes, and resuming one switches no stacks.
class Task : public Link<InQueue>, public Link<InScope> {
 public:
  explicit Task(Scheduler* scheduler) : scheduler(scheduler) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  // Goes on from where it last returned. It returns having parked, yielded or ended.
  virtual void run(Worker& worker) noexcept = 0;
  // Makes it run again, from a thread that is not one of its scheduler's workers.
  virtual void wake_from_outside();

  // A parked task may wait for several channels, a timer and cancellation at once, so no one lock
  // can settle who serves it. Claim first, move the value second: in the other order two senders
  // both deliver and one value is lost. The claimer sets `outcome` and wakes the task.
  bool claim(bool solo) { return change(state_, State::kWaiting, State::kActive, solo); }
  // Fails if the task has been cancelled.
  bool begin_wait(bool solo) { return change(state_, State::kActive, State::kWaiting, solo); }
  // Lasts for good. Returns true if it was waiting, and the caller has thereby claimed it.
  bool mark_cancelled() { return state_.exchange(State::kCancelled) == State::kWaiting; }

  bool cancelled() const { return state_.load(std::memory_order_relaxed) == State::kCancelled; }
  bool waiting() const { return state_.load(std::memory_order_acquire) == State::kWaiting; }

  static constexpr uint32_t kNoTimer = UINT32_MAX;

  Scheduler* const scheduler;
  Scope* scope = nullptr;
  Waiter* served = nullptr;  // Which of its waiters the claimer served.
  Fiber* fiber = nullptr;    // Set while it waits in the middle of a step.
  uint32_t timer = kNoTimer;
  Outcome outcome = Outcome::kDone;
  uint8_t priority = 0;  // For a Simulation; 0 until it has one.
  // Held while it registers in several places, and passed by its next run before it leaves them.
  SpinLock parking;

 protected:
  ~Task() = default;

 private:
  enum class State : uint8_t { kActive, kWaiting, kCancelled };
  std::atomic<State> state_{State::kActive};
};

}  // namespace sluice::runtime
