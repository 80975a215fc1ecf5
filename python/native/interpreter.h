// The rules for the GIL. It is taken only on ordinary threads, never on a worker or while releasing
// a buffer. Every wait releases it. Once Python is exiting, no sluice thread takes it.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>
#include <optional>

#include "base/function_ref.h"
#include "sluice/kernels/context.h"
#include "sluice/stats.h"

namespace sluice::python {

namespace nb = nanobind;

// For a thread that holds the GIL.

void without_gil(FunctionRef<void()> work);
// Repeats `attempt` without the GIL until it succeeds, or the timeout has passed. Each try waits
// for at most the time that it is given. Throws what a signal's handler raises, and Cancelled in a
// kernel whose block has been told to stop.
bool wait_in_slices(std::optional<double> timeout, FunctionRef<bool(Seconds)> attempt);
// Calls function(*args). Safe for a thread that is still in the call when Python exits.
nb::object call(nb::handle function, const nb::tuple& args);
// Runs the jobs that later() has queued so far.
void run_pending();
// Stops kernels from entering Python, and waits up to `grace` for those already inside.
void close_python(Seconds grace);

// For any ordinary thread. Throws Cancelled if Python is exiting.
void with_gil(FunctionRef<void()> work);

// For any thread.

// Queues `job` to run soon with the GIL, unless Python exits first.
void later(std::function<void()> job);
bool is_python_closed();

// A reference that any thread may copy and drop. Making and using it needs the GIL.
using Held = std::shared_ptr<PyObject>;
Held hold(nb::handle object);

// Marks the calling thread as running a Python kernel, for this object's lifetime.
class InKernel {
 public:
  explicit InKernel(const KernelContext& context);
  InKernel(const InKernel&) = delete;
  InKernel& operator=(const InKernel&) = delete;
  ~InKernel();

  static bool is_now();

 private:
  const KernelContext* outer_;
};

}  // namespace sluice::python
