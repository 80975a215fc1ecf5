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

  // For a worker. It waits while Python is far behind, and throws what the function last raised.
  void add(std::string_view line);
  // With the GIL: returns once the function has had every line. Gives what it raised, if anything.
  std::exception_ptr flush();
  // Makes add() wait no more, and drop what does not fit.
  void stop_waiting();

 private:
  // False if another thread is doing so.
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
