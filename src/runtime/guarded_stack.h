#pragma once

#include <boost/context/stack_context.hpp>

#include <array>
#include <cstddef>

#include "base/spin_lock.h"
#include "runtime/sanitizers.h"

namespace sluice::runtime {

// A stack allocator as Boost.Context wants it. Pages cost nothing until they are touched, and an
// overflow faults in the guard below them.
struct GuardedStack {
  // Throws OutOfMemory.
  boost::context::stack_context allocate() const;
  void deallocate(boost::context::stack_context& stack) const noexcept;

  size_t bytes;
  size_t guard_bytes;
  SanitizedStack* sanitized;
};

// Guarded stacks of any size. Caches a few for reuse, since mapping one takes tens of microseconds.
// Thread-safe.
class StackPool {
 public:
  StackPool() = default;
  StackPool(const StackPool&) = delete;
  StackPool& operator=(const StackPool&) = delete;
  ~StackPool();

  // Throws OutOfMemory.
  boost::context::stack_context take(size_t bytes, SanitizedStack& sanitized);
  void give_back(boost::context::stack_context stack) noexcept;

 private:
  SpinLock lock_;
  std::array<boost::context::stack_context, 64> kept_;
  size_t count_ = 0;
};

}  // namespace sluice::runtime
