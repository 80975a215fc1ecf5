#pragma once

#include <atomic>
#include <cstdint>

#include "base/assert.h"
#include "base/owner.h"
#include "runtime/list.h"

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

// The unit that workers run. A task runs on a fiber, and gives the fiber back whenever it waits
// between two steps. So a waiting task holds no stack, and resuming one needs no stack switch.
class Task : public Link<InQueue>, public Link<InScope> {
 public:
  explicit Task(Scheduler* scheduler) : scheduler(scheduler) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  // Resumes the task. Returns once it has parked, yielded or ended.
  virtual void run(Worker& worker) noexcept = 0;
  // Makes it run again, from a thread that is not one of its scheduler's workers.
  virtual void wake_from_outside();

  // A parked task may wait for several channels, a timer and cancellation at once, so no one lock
  // can settle who serves it. Claim first, move the value second: in the other order two senders
  // both deliver and one value is lost. The claimer sets `outcome` and wakes the task.
  //
  // A task that waits only in channels of one owner also belongs to that owner, which passes itself
  // as `caller` and needs no atomic instruction.
  bool claim(const Owner* caller = nullptr) {
    uintptr_t word = state_.load(std::memory_order_relaxed);
    if (caller != nullptr && word == (caller->address() | kWaiting)) [[likely]] {
      state_.store(caller->address() | kActive, std::memory_order_relaxed);
      return true;
    }
    SLUICE_ASSERT(word == kWaiting || state_in(word) != kWaiting,
                  "only its owner claims a task that has one");
    return word == kWaiting &&
           state_.compare_exchange_strong(word, kActive, std::memory_order_acq_rel);
  }
  // Returns false if the task has been cancelled. If `owner` is given, it must be the caller, and
  // must own every channel that could end the wait.
  bool begin_wait(const Owner* owner = nullptr) {
    const uintptr_t address = owner == nullptr ? 0 : owner->address();
    uintptr_t word = state_.load(std::memory_order_relaxed);
    if (owner != nullptr && word == (address | kActive)) [[likely]] {
      state_.store(address | kWaiting, std::memory_order_relaxed);
      return true;
    }
    return word != kCancelled &&
           state_.compare_exchange_strong(word, address | kWaiting, std::memory_order_acq_rel);
  }
  // Lets any thread claim the task. If it is waiting and owned, the caller must be visiting the
  // owner.
  void disown() {
    uintptr_t word = state_.load(std::memory_order_relaxed);
    if (state_in(word) == kWaiting) state_.compare_exchange_strong(word, kWaiting);
  }

  struct Cancellation {
    bool claimed = false;         // It was waiting, and the caller must wake it.
    Owner* must_visit = nullptr;  // Nothing was done: a store by this owner could undo it.
  };
  // The task stays cancelled until revive(). `visited` is an owner that the caller is visiting.
  // Either argument may be null.
  Cancellation try_cancel(const Owner* caller, const Owner* visited) {
    for (uintptr_t word = state_.load(); word != kCancelled;) {
      Owner* owner = Owner::at(word);
      if (owner != nullptr && owner != caller && owner != visited) return {.must_visit = owner};
      if (state_.compare_exchange_weak(word, kCancelled)) {
        return {.claimed = state_in(word) == kWaiting};
      }
    }
    return {};
  }

  // Clears the cancellation of a running task that has handled its cause. A second cancellation in
  // the meantime had no effect, so the task must then check for other causes.
  void revive() { state_.store(kActive); }

  bool cancelled() const { return state_in(state_.load(std::memory_order_relaxed)) == kCancelled; }
  bool waiting() const { return state_in(state_.load(std::memory_order_acquire)) == kWaiting; }

  static constexpr uint32_t kNoTimer = UINT32_MAX;

  Scheduler* const scheduler;
  Scope* scope = nullptr;
  Waiter* served = nullptr;  // Which of its waiters the claimer served.
  Fiber* fiber = nullptr;    // Set while it waits in the middle of a step.
  uint32_t timer = kNoTimer;
  Outcome outcome = Outcome::kDone;
  uint8_t priority = 0;          // For a Simulation; 0 until it has one.
  uint8_t shard = 0;             // Which of its scope's lists it is in.
  bool is_housekeeping = false;  // Its timers are no part of the program.
  // Set while the task registers in several wait queues. Its next run waits for this to clear
  // before it leaves them.
  std::atomic<bool> parking{false};

 protected:
  ~Task() = default;

 private:
  static constexpr uint8_t kActive = 0;
  static constexpr uint8_t kWaiting = 1;
  static constexpr uint8_t kCancelled = 2;
  static uint8_t state_in(uintptr_t word) { return static_cast<uint8_t>(word); }

  // The address of its owner, if any, with the state in the lowest byte. Cancelled tasks have none.
  std::atomic<uintptr_t> state_{kActive};
};

}  // namespace sluice::runtime
