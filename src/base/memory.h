// Counting the memory that a program holds, so that a runaway fails before the system ends it.
//
// Every thread of an executor with a limit works under that executor's budget, and whatever a
// program can pile up holds a charge against the budget of the thread that made it. Without a limit
// there is no budget, and a charge costs one look at a thread-local pointer.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <utility>

#include "sluice/detail/object.h"
#include "sluice/error.h"

namespace sluice {

// Says nothing of the input at hand, so it is never taken for a bad file or a bad item.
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

  // The calling thread's, or null.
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

// Puts the calling thread under a budget, or under none, while it lives.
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

// The bytes of one object. It stays with the first budget that it is set under.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge() {
    if (budget_) budget_->give_back(bytes_);
  }

  // Both come before the memory is taken. They throw OutOfMemory, and then change nothing.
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
