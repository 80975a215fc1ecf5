#pragma once

#include "bindings.h"
#include "printer.h"
#include "sluice/channel.h"
#include "sluice/executor.h"

namespace sluice::python {

// A run, and afterwards how it ended. Every function needs the GIL.
//
// It is a Python object so that its Run and its channels can report it to the garbage collector:
// the stored exception has a traceback, whose frames often refer back to the Run or a channel.
class RunHandle {
 public:
  RunHandle(Run run, nb::object program, std::shared_ptr<Printer> printer, bool has_stats);

  // Returns whether the run ended in time.
  bool wait_for(std::optional<double> timeout);
  // Waits for the end, and returns the results or throws.
  nb::object results();
  bool has_failed();
  void cancel();
  // Null once wait_for() has seen the end.
  std::shared_ptr<Run> run() const { return run_; }
  std::string stats();
  bool was_saved() const { return was_saved_; }

  // Null unless results() has raised.
  nb::object exception;
  nb::object program;  // It keeps the Python kernels alive.

  // As Python exits: cancels every run, and waits for up to `grace` for them to stop.
  static void stop_all(Seconds grace);

 private:
  void settle();

  std::shared_ptr<Run> run_;
  std::shared_ptr<Printer> printer_;  // Null once every line has been delivered.
  const bool has_stats_;

  std::exception_ptr failure_;
  Results results_;
  nb::object converted_results_;
  std::string stats_;
  bool was_saved_ = false;
};

struct PyChannel {
  Channel channel;
  // The RunHandle of the last run that was fed this channel. Its failure may have closed it.
  nb::object run;
};

}  // namespace sluice::python
