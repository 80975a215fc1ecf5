#include "runtime/event.h"

#include <chrono>

namespace sluice::runtime {

void Event::set() {
  // Notified under the lock, so that a waiter cannot destroy the event in between.
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
  set_ = true;
}

bool Event::wait_until(Time deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, as_time_point(deadline), [&] { return set_.load(); });
}

}  // namespace sluice::runtime
