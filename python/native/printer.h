#pragma once

#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>

#include "bindings.h"

namespace sluice::python {

// Brings a run's printed lines from the workers, which may not take the GIL, to a Python function.
class Printer : public std::enable_shared_from_this<Printer> {
 public:
  explicit Printer(nb::handle function) : function_(hold(function)) {}

  // Called by a worker. Waits while the queue is full, and throws what the function last raised.
  void add(std::string_view line);
  // Needs the GIL. Delivers every line, and returns what the function raised, if anything.
  std::exception_ptr flush();
  // From now on, add() drops lines that do not fit instead of waiting.
  void stop_waiting();

 private:
  // Passes the queued lines to the function. Returns false if a delivery is already under way.
  bool deliver();

  const pid_t process_ = getpid();  // A child of fork() may find the mutex held.
  const Held function_;
  bool is_delivering_ = false;  // The GIL guards it.

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::deque<std::string> lines_;
  bool waits_ = true;
  std::exception_ptr failure_;
};

}  // namespace sluice::python
