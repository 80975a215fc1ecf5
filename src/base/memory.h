// Counts the memory that a program holds, so that a runaway program fails before the system kills
// it.
//
// Every thread of an executor with a limit runs under that executor's budget. Every object that a
// program can accumulate is charged to the budget of the thread that created it. Without a limit
// there is no budget, and a charge costs one read of a thread-local pointer.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <utility>

#include "sluice/detail/object.h"
#include "sluice/error.h"

namespace sluice {

// Does not mean that the current input is bad, so it is never treated as a bad file or item.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// An OutOfMemory or a std::bad_alloc.
bool is_out_of_memory(const std::exception& error);

// Thread-safe. It lives as long as any charge, which may be longer than its executor.
class MemoryBudget final : public detail::Object {
 public:
  explicit MemoryBudget(int64_t limit) : limit_(limit) {}

  // The calling thread's budget, or null.
  static MemoryBudget* current() { return current_; }

  int64_t limit() const { return limit_; }
  int64_t used() const { return used_.load(std::memory_order_relaxed); }
  // Throws OutOfMemory, having taken nothing, if that would pass the limit.
  void take(int64_t bytes);
  void give_back(int64_t bytes) { used_.fetch_sub(bytes, std::memory_order_relaxed); }

 private:
  friend class UnderBudget;
  static inline constinit thread_local MemoryBudget* current_ = nullptr;

  const int64_t limit_;
  std::atomic<int64_t> used_{0};
};

// Sets the calling thread's budget, which may be null, for this object's lifetime.
class UnderBudget {
 public:
  explicit UnderBudget(MemoryBudget* budget)
      : outer_(std::exchange(MemoryBudget::current_, budget)) {}
  UnderBudget(const UnderBudget&) = delete;
  UnderBudget& operator=(const UnderBudget&) = delete;
  ~UnderBudget() { MemoryBudget::current_ = outer_; }

 private:
  MemoryBudget* outer_;
};

// The bytes charged for one object. The charge stays with the budget that was current when it was
// first set.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge() {
    if (budget_) budget_->give_back(bytes_);
  }

  // Call set() or add() before allocating. If they throw OutOfMemory, the charge is unchanged.
  void set(int64_t bytes) {
    if (budget_ || MemoryBudget::current() != nullptr) [[unlikely]]
      settle(bytes);
  }
  void add(int64_t bytes) { set(bytes_ + bytes); }

 private:
  void settle(int64_t bytes);

  detail::Ref<MemoryBudget> budget_;
  int64_t bytes_ = 0;
};

}  // namespace sluice
