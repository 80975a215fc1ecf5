#pragma once

#include <boost/context/fiber.hpp>
#include <cxxabi.h>

#include <cstddef>
#include <functional>
#include <utility>

#include "runtime/guarded_stack.h"

namespace sluice::runtime {

// A Boost.Context fiber for task code that waits in the middle of its own calls. The fiber always
// returns to whoever entered it, so it needs no Boost scheduler, and works in a simulation too.
class OwnFiber {
 public:
  // `body` must not throw, and must have returned before this is destroyed. Throws OutOfMemory.
  OwnFiber(StackPool& stacks, size_t stack_bytes, std::function<void()> body);
  OwnFiber(const OwnFiber&) = delete;
  OwnFiber& operator=(const OwnFiber&) = delete;

  // After a stack switch the processor mispredicts each return to an older frame, which costs more
  // than the switch itself. So enter() and leave() are inlined, and their callers should be too.

  // Runs the body. Returns true if it has called leave(), and false if it has ended.
  [[gnu::always_inline]] bool enter() {
    auto& of_thread = *reinterpret_cast<Exceptions*>(abi::__cxa_get_globals());
    std::swap(of_thread, exceptions_);
    stack_.before_entering(outer_stack_);
    inner_ = std::move(inner_).resume();
    SanitizedStack::returned_to(outer_stack_);
    std::swap(of_thread, exceptions_);
    return static_cast<bool>(inner_);
  }
  // Called by the body, which may later resume on another thread.
  [[gnu::always_inline]] void leave() {
    stack_.before_returning(outer_stack_, /*for_good=*/false);
    outer_ = std::move(outer_).resume();
    stack_.entered(outer_stack_);
  }

 private:
  // The first fields of __cxa_eh_globals in the Itanium C++ ABI. This state is per thread, but a
  // body may wait inside a catch handler or a destructor, so each fiber carries its own copy.
  struct Exceptions {
    void* caught = nullptr;
    unsigned int uncaught = 0;
  };

  const std::function<void()> body_;
  SanitizedStack stack_;
  SanitizedStack outer_stack_;
  Exceptions exceptions_;
  boost::context::fiber inner_;
  boost::context::fiber outer_;
};

}  // namespace sluice::runtime
