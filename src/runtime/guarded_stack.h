#pragma once

#include <boost/context/stack_context.hpp>

#include <cstddef>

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

}  // namespace sluice::runtime
