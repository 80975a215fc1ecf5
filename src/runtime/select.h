#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "runtime/channel.h"

namespace sluice::runtime {

// A wait for the first of several transfers or a timer. With no transfers it is a sleep. The object
// must be at the start of bytes_for(capacity) bytes; the rest holds its arrays.
class alignas(Waiter) Select {
 public:
  static constexpr double kDoNotWait = 0;
  static constexpr double kNoTimeout = -1;

  struct Case : Waiter {
    uint32_t id;
    uint32_t poll_order;
  };

  static constexpr size_t bytes_for(size_t capacity) {
    return sizeof(Select) + capacity * (sizeof(Case) + sizeof(Channel*));
  }

  void add(Task* task, Channel& channel, Message message, bool sends, uint32_t id) {
    Case& added = *new (&storage()[count_]) Case;
    added.task = task;
    added.channel = &channel;
    added.message = message;
    added.sends = sends;
    added.id = id;
    added.poll_order = count_++;
  }

  // Performs one ready case (see chosen()), or else parks the task, with a timeout if `timeout_ms`
  // is above 0. A task that parked must call finish() first when it runs again.
  Outcome start(Worker& worker, Task& task, bool prioritized, double timeout_ms);
  // The same for a non-worker thread, which handles the timeout itself.
  Outcome start_on_thread(Task& task, bool prioritized, bool may_wait);
  Outcome finish(Worker* worker, Task& task);

  // The index of the chosen case, in the order in which the cases were added.
  uint32_t chosen() const { return chosen_; }
  // The index of `one` among the cases with its id. Cases must have been added in id order.
  int64_t position_among_like(const Case& one) {
    return &one - std::ranges::lower_bound(storage(), storage() + count_, one.id, {}, &Case::id);
  }
  bool has_timeout() const { return timers_ != nullptr; }
  // The task's timer must not have fired, and the world must be stopped.
  Time deadline(const Task& task) const { return timers_->deadline(task); }
  std::span<Case> cases() { return {storage(), count_}; }

 private:
  Case* storage() { return reinterpret_cast<Case*>(this + 1); }
  template <class Random>
  Outcome poll(Worker* worker, bool prioritized, Random& source);
  Outcome start_shared(Worker& worker, Task& task, bool prioritized, double timeout_ms);
  Outcome park(Worker& worker, Task& task, double timeout_ms);
  void enqueue_cases();

  uint32_t count_ = 0;
  uint32_t chosen_ = 0;
  Timers* timers_ = nullptr;  // The starting worker's timers, if there is a timeout.
};

// Memory for one select at a time, whose number of cases is known only at run time.
class SelectRoom {
 public:
  // Returns a new select with room for `cases` cases. Throws OutOfMemory.
  Select& renew(size_t cases);
  Select& select() { return *reinterpret_cast<Select*>(bytes_.get()); }

 private:
  std::unique_ptr<std::byte[]> bytes_;
  size_t size_ = 0;
  MemoryCharge charge_;
};

}  // namespace sluice::runtime
