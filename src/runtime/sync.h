#pragma once

#include "base/spin_lock.h"

namespace sluice::runtime {

// An atomic instruction costs as much as all the rest of a message. While a worker is `solo`, no
// other thread can reach the runtime's state (see Scheduler), and it does without them.
class Guard {
 public:
  Guard(SpinLock& lock, bool solo) : lock_(solo ? nullptr : &lock) {
    if (lock_ != nullptr) lock_->lock();
  }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() {
    if (lock_ != nullptr) lock_->unlock();
  }

 private:
  SpinLock* lock_;
};

// Returns whether `value` was `from`.
template <class T>
bool change(std::atomic<T>& value, T from, T to, bool solo) {
  if (!solo) return value.compare_exchange_strong(from, to, std::memory_order_acq_rel);
  if (value.load(std::memory_order_relaxed) != from) return false;
  value.store(to, std::memory_order_relaxed);
  return true;
}

// Returns the new count.
inline int64_t add(std::atomic<int64_t>& count, int64_t amount, bool solo) {
  if (!solo) return count.fetch_add(amount, std::memory_order_relaxed) + amount;
  const int64_t sum = count.load(std::memory_order_relaxed) + amount;
  count.store(sum, std::memory_order_relaxed);
  return sum;
}

}  // namespace sluice::runtime
