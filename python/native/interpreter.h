// The rules for the GIL. It is taken only on ordinary threads, never on a worker or in a buffer's
// release. It is given up in every wait. Once Python is exiting, no thread of sluice's takes it.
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
// As function(*args), for a thread that may still be in there when Python exits.
nb::object call(nb::handle function, const nb::tuple& args);
// Runs what later() has been given so far.
void run_pending();
// Waits for up to `grace` for the kernels that are in Python, and lets no more in.
void close_python(Seconds grace);

// For any ordinary thread. Throws Cancelled if Python is exiting.
void with_gil(FunctionRef<void()> work);

// For any thread.

// Has `job` run soon, with the GIL, unless Python exits first.
void later(std::function<void()> job);
bool is_python_closed();

// A reference that any thread may copy and drop. Making and using it needs the GIL.
using Held = std::shared_ptr<PyObject>;
Held hold(nb::handle object);

// While it lives, the calling thread is in this call of a Python kernel.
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
