#include "interpreter.h"

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "sluice/error.h"

namespace sluice::python {
namespace {

using namespace std::chrono_literals;

struct Gate {
  std::mutex mutex;
  std::condition_variable changed;
  bool is_closed = false;
  int inside = 0;
  std::deque<std::function<void()>> jobs;
  bool has_courier = false;
};

// The gate is never destroyed, since threads may outlive main(). A child of fork() gets a new one.
Gate& gate() {
  static Gate* current = [] {
    pthread_atfork(nullptr, nullptr, [] { current = new Gate; });
    return new Gate;
  }();
  return *current;
}

class Admission {
 public:
  Admission() {
    const std::lock_guard lock(gate_.mutex);
    is_admitted_ = !gate_.is_closed;
    ++gate_.inside;
  }
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission() {
    const std::lock_guard lock(gate_.mutex);
    if (--gate_.inside == 0 && gate_.is_closed) gate_.changed.notify_all();
  }
  explicit operator bool() const { return is_admitted_; }

 private:
  Gate& gate_ = gate();
  bool is_admitted_;
};

// Before 3.14, a finalizing Python ends a thread that asks for the GIL by unwinding its stack.
// Destructors would then use Python without the GIL, so the thread stops here instead.
template <class Call>
auto stopping_if_ended(const Call& c_function) {
  try {
    return c_function();
  } catch (...) {
    for (;;) pause();
  }
}

// Keeps a thread's Python state, and so its threading.local values, from one call to the next.
struct KeptThreadState {
  ~KeptThreadState() {
    if (!is_kept) return;
    if (const Admission admission; admission) {
      stopping_if_ended([] {
        const PyGILState_STATE state = PyGILState_Ensure();
        PyGILState_Release(PyGILState_LOCKED);
        PyGILState_Release(state);
      });
    }
  }

  bool is_kept = false;
};

thread_local KeptThreadState kept_thread_state;
thread_local const KernelContext* running_kernel = nullptr;

void serve_as_courier(Gate& own) {
  pthread_setname_np(pthread_self(), "sluice-python");
  std::unique_lock lock(own.mutex);
  for (;;) {
    own.changed.wait(lock, [&] { return !own.jobs.empty() || own.is_closed; });
    // Wait briefly: a Python thread returning from a wait may run the jobs, saving a GIL handover.
    if (own.changed.wait_for(lock, 2ms, [&] { return own.is_closed; })) return;
    if (own.jobs.empty()) continue;
    lock.unlock();
    try {
      with_gil([] { run_pending(); });
    } catch (const Cancelled&) {
      return;
    }
    lock.lock();
  }
}

}  // namespace

void without_gil(FunctionRef<void()> work) {
  const auto restore = [](PyThreadState* state) {
    stopping_if_ended([&] { PyEval_RestoreThread(state); });
  };
  const std::unique_ptr<PyThreadState, decltype(restore)> saved(PyEval_SaveThread(), restore);
  work();
}

bool wait_in_slices(std::optional<double> timeout, FunctionRef<bool(Seconds)> attempt) {
  constexpr Seconds kSlice = 50ms;
  if (timeout && !(*timeout >= 0)) throw InvalidInput("a timeout cannot be negative or NaN");
  const auto start = std::chrono::steady_clock::now();
  for (;;) {
    const Seconds left = timeout
                             ? Seconds(*timeout) - Seconds(std::chrono::steady_clock::now() - start)
                             : Seconds::max();
    bool is_done = false;
    without_gil([&] { is_done = attempt(std::clamp(left, Seconds(0), kSlice)); });
    run_pending();
    if (is_done || left <= kSlice) return is_done;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (running_kernel != nullptr && running_kernel->stopping()) {
      throw Cancelled("this kernel's block was stopped");
    }
  }
}

nb::object call(nb::handle function, const nb::tuple& args) {
  PyObject* result =
      stopping_if_ended([&] { return PyObject_Call(function.ptr(), args.ptr(), nullptr); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void run_pending() {
  Gate& own = gate();
  // The count is bounded, or a busy run could keep this thread here. The courier runs the rest.
  std::unique_lock lock(own.mutex);
  for (size_t left = 2 * own.jobs.size(); left > 0 && !own.jobs.empty(); --left, lock.lock()) {
    const std::function<void()> job = std::move(own.jobs.front());
    own.jobs.pop_front();
    lock.unlock();
    try {
      job();
    } catch (nb::python_error& error) {
      if (error.matches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
      else
        error.discard_as_unraisable("sluice");
    }
  }
}

void close_python(Seconds grace) {
  run_pending();
  without_gil([&] {
    Gate& own = gate();
    std::unique_lock lock(own.mutex);
    own.is_closed = true;
    own.changed.notify_all();
    own.changed.wait_for(lock, grace, [&] { return own.inside == 0; });
  });
}

void with_gil(FunctionRef<void()> work) {
  const Admission admission;
  if (!admission) throw Cancelled("Python is exiting");
  const bool is_new_thread = PyGILState_GetThisThreadState() == nullptr;
  PyGILState_STATE state = stopping_if_ended(PyGILState_Ensure);
  if (is_new_thread) {
    PyGILState_Ensure();
    kept_thread_state.is_kept = true;
  }
  const auto release = [](const PyGILState_STATE* taken) { PyGILState_Release(*taken); };
  const std::unique_ptr<PyGILState_STATE, decltype(release)> taken(&state, release);
  work();
}

void later(std::function<void()> job) {
  Gate& own = gate();
  const std::lock_guard lock(own.mutex);
  own.jobs.push_back(std::move(job));
  if (own.is_closed) return;
  if (own.jobs.size() == 1) own.changed.notify_all();
  if (own.has_courier) return;
  try {
    std::thread(serve_as_courier, std::ref(own)).detach();
    own.has_courier = true;
  } catch (const std::system_error&) {
    return;  // The next wait runs the job.
  }
}

bool is_python_closed() {
  const std::lock_guard lock(gate().mutex);
  return gate().is_closed;
}

Held hold(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            later([held] { stopping_if_ended([held] { Py_DECREF(held); }); });
          }};
}

InKernel::InKernel(const KernelContext& context)
    : outer_(std::exchange(running_kernel, &context)) {}
InKernel::~InKernel() { running_kernel = outer_; }
bool InKernel::is_now() { return running_kernel != nullptr; }

}  // namespace sluice::python
