#include <thread>

#include "errors.h"
#include "running.h"
#include "values.h"

namespace sluice::python {
namespace {

using namespace std::chrono_literals;

// The GIL guards it.
std::map<Run*, std::shared_ptr<Printer>>& live_runs() {
  static auto* runs = new std::map<Run*, std::shared_ptr<Printer>>;
  return *runs;
}

// A child of fork() cannot wait for its parent's runs, and need not.
bool ends_within(Run& run, Seconds limit) {
  try {
    return run.wait_for(limit);
  } catch (const Error&) {
    return true;
  }
}

// Deleting a run waits for its kernels, which may be stuck or need something that the caller holds.
// So a run that does not end promptly is deleted on another thread.
void dispose(Run* run) {
  live_runs().erase(run);
  run->cancel();
  if (is_python_closed()) return;
  without_gil([&] {
    if (ends_within(*run, 50ms)) return delete run;
    std::thread([run] { delete run; }).detach();
  });
}

}  // namespace

RunHandle::RunHandle(Run run, nb::object program, std::shared_ptr<Printer> printer, bool has_stats)
    : program(std::move(program)),
      run_(new Run(std::move(run)), dispose),
      printer_(std::move(printer)),
      has_stats_(has_stats) {
  live_runs().emplace(run_.get(), printer_);
}

bool RunHandle::wait_for(std::optional<double> timeout) {
  if (const std::shared_ptr<Run> run = run_) {
    if (!wait_in_slices(timeout, [&](Seconds slice) { return run->wait_for(slice); })) return false;
  }
  settle();
  return true;
}

// Stores the outcome and drops the Run. While the Run shares the results' buffers, they cannot be
// handed to Python without a copy.
void RunHandle::settle() {
  std::shared_ptr<Run> run = run_;
  if (!run) return;
  Results results;
  std::exception_ptr failure;
  std::string stats;
  bool was_saved = false;
  without_gil([&] {
    // This throws in a kernel that the run is waiting for.
    was_saved = run->was_saved();
    try {
      if (has_stats_) stats = to_string(run->stats());
      results = run->wait();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  });
  if (!run_) return;  // Another thread was quicker.
  results_ = std::move(results);
  failure_ = std::move(failure);
  stats_ = std::move(stats);
  was_saved_ = was_saved;
  run_.reset();
  run.reset();
  run_pending();
}

nb::object RunHandle::results() {
  // In a kernel, go straight to Run::wait(), which detects a kernel waiting for its own run.
  if (!InKernel::is_now()) wait_for(std::nullopt);
  settle();
  if (const std::shared_ptr<Printer> printer = printer_) {
    if (std::exception_ptr failure = printer->flush()) failure_ = std::move(failure);
    printer_.reset();
  }
  if (failure_ && !exception) exception = as_exception(failure_);
  failure_ = nullptr;
  if (exception) {
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
    throw nb::python_error();
  }
  if (!converted_results_) converted_results_ = from_results(std::move(results_));
  return converted_results_;
}

bool RunHandle::has_failed() { return run_ ? run_->has_failed() : failure_ || exception; }

void RunHandle::cancel() {
  if (!run_) return;
  run_->cancel();
  printer_->stop_waiting();
}

std::string RunHandle::stats() {
  if (!has_stats_) throw Error("this run collects no statistics; start it with stats=True");
  const std::shared_ptr<Run> run = run_;
  if (!run) return stats_;
  std::string so_far;
  without_gil([&] { so_far = to_string(run->stats_so_far()); });
  return so_far;
}

void RunHandle::stop_all(Seconds grace) {
  const auto deadline = std::chrono::steady_clock::now() + grace;
  for (const auto& [run, printer] : live_runs()) {
    run->cancel();
    printer->stop_waiting();
  }
  const auto has_ended = [](const auto& live) { return ends_within(*live.first, 0s); };
  while (!std::ranges::all_of(live_runs(), has_ended) &&
         std::chrono::steady_clock::now() < deadline) {
    without_gil([] { std::this_thread::sleep_for(1ms); });
  }
}

}  // namespace sluice::python
