#include "printer.h"

#include <thread>

#include "errors.h"
#include "values.h"

namespace sluice::python {

void Printer::add(std::string_view line) {
  constexpr size_t kMostLinesAhead = 1024;
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [&] { return lines_.size() < kMostLinesAhead || !waits_ || failure_; });
  if (failure_) std::rethrow_exception(failure_);
  if (lines_.size() >= kMostLinesAhead) return;
  lines_.emplace_back(line);
  if (lines_.size() == 1) later([self = shared_from_this()] { self->deliver(); });
}

bool Printer::deliver() {
  if (std::exchange(is_delivering_, true)) return false;
  // Takes only the lines queued now, so that a busy run cannot keep this thread here forever.
  std::unique_lock lock(mutex_);
  const std::deque<std::string> lines = std::exchange(lines_, {});
  has_room_.notify_all();
  const bool has_failed = failure_ != nullptr;
  lock.unlock();
  std::exception_ptr failure;
  try {
    for (size_t i = 0; i < lines.size() && !has_failed; ++i)
      call(function_.get(), nb::make_tuple(from_text(lines[i])));
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_KeyboardInterrupt))
      PyErr_SetInterrupt();
    else
      failure = std::make_exception_ptr(PythonError(error));
  }
  lock.lock();
  if (failure) failure_ = failure;
  has_room_.notify_all();
  is_delivering_ = false;
  if (!lines_.empty()) later([self = shared_from_this()] { self->deliver(); });
  return true;
}

std::exception_ptr Printer::flush() {
  if (getpid() != process_) return nullptr;
  while (!deliver()) {
    wait_in_slices(0.001, [](Seconds slice) {
      std::this_thread::sleep_for(slice);
      return false;
    });
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
  return failure_;
}

void Printer::stop_waiting() {
  if (getpid() != process_) return;
  const std::lock_guard lock(mutex_);
  waits_ = false;
  has_room_.notify_all();
}

}  // namespace sluice::python
