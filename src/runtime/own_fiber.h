#pragma once

#include <boost/context/fiber.hpp>
#include <cxxabi.h>

#include <cstddef>
#include <functional>
#include <utility>

#include "runtime/guarded_stack.h"

namespace sluice::runtime {

// A Boost fiber for one task's code that waits in the middle of its own calls. The task enters it
// from wherever it runs, and the fiber always returns there; so it needs no scheduler of Boost's,
// and works in a simulation too.
class OwnFiber {
 public:
  // `body` throws nothing, and has returned by the time that this is destroyed.
  // Throws OutOfMemory.
  OwnFiber(StackPool& stacks, size_t stack_bytes, std::function<void()> body);
  OwnFiber(const OwnFiber&) = delete;
  OwnFiber& operator=(const OwnFiber&) = delete;

  // After a switch the processor mispredicts each return to an older frame, which costs more than
  // the switch. So these two are inlined, and their callers should be too.

  // Runs the body until it calls leave(), and then returns true; or until it ends.
  [[gnu::always_inline]] bool enter() {
    auto& of_thread = *reinterpret_cast<Exceptions*>(abi::__cxa_get_globals());
    std::swap(of_thread, exceptions_);
    stack_.before_entering(outer_stack_);
    inner_ = std::move(inner_).resume();
    SanitizedStack::returned_to(outer_stack_);
    std::swap(of_thread, exceptions_);
    return static_cast<bool>(inner_);
  }
  // From the body, which may go on from here on another thread.
  [[gnu::always_inline]] void leave() {
    stack_.before_returning(outer_stack_, /*for_good=*/false);
    outer_ = std::move(outer_).resume();
    stack_.entered(outer_stack_);
  }

 private:
  // The start of __cxa_eh_globals in the Itanium C++ ABI. The runtime keeps one for each thread,
  // but a body may wait in a handler or a destructor, so the fiber takes its own along.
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
