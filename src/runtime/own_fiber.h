#pragma once

#include <boost/context/fiber.hpp>

#include <cstddef>
#include <functional>

#include "runtime/sanitizers.h"

namespace sluice::runtime {

// A Boost fiber for one task's code that waits in the middle of its own calls. The task enters it
// from wherever it runs, and the fiber always returns there; so it needs no scheduler of Boost's,
// and works in a simulation too.
class OwnFiber {
 public:
  // `body` throws nothing, and has returned by the time that this is destroyed.
  // Throws OutOfMemory.
  OwnFiber(size_t stack_bytes, std::function<void()> body);
  OwnFiber(const OwnFiber&) = delete;
  OwnFiber& operator=(const OwnFiber&) = delete;

  // Runs the body until it calls leave(), and then returns true; or until it ends.
  bool enter();
  // From the body, which may go on from here on another thread.
  void leave();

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
