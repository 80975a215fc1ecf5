#include "executor/run_ending.h"

#include "executor/reports.h"

namespace sluice {

void RunEnding::entry_started(const Block& entry) {
  const std::lock_guard lock(mutex_);
  if (!failure_) entry_ = &entry;
}

std::optional<bool> RunEnding::entry_is_waiting() const {
  const std::lock_guard lock(mutex_);
  return entry_ == nullptr ? std::nullopt : std::optional(entry_->waiting());
}

void RunEnding::entry_returned(runtime::Worker& worker, Results results) {
  {
    const std::lock_guard lock(mutex_);
    results_ = std::move(results);
    entry_ = nullptr;
  }
  runtime::cancel(&worker, run_);
}

void RunEnding::stop(runtime::Worker* worker, std::exception_ptr reason) {
  abort_with(worker, std::move(reason), false);
}

void RunEnding::abort(runtime::Worker* worker, std::exception_ptr reason) {
  abort_with(worker, std::move(reason), true);
}

void RunEnding::block_failed(runtime::Worker& worker, SiteId site, const std::exception& error) {
  try {
    abort(&worker, failure_at(site, error));
  } catch (const std::bad_alloc&) {
    // There is memory for a message only once the blocks have ended.
    if (!abort_with(&worker, std::current_exception(), true)) return;
    const std::lock_guard lock(mutex_);
    out_of_memory_at_ = site;
  }
}

void RunEnding::time_out_from_outside(std::string message) {
  std::unique_lock lock(mutex_);
  if (results_) {
    lock.unlock();
    return abort(nullptr, std::make_exception_ptr(TimedOut(message)));
  }
  timeout_from_outside_ = std::move(message);
  lock.unlock();
  runtime::cancel(nullptr, run_);
}

std::string RunEnding::timeout_from_outside() const {
  const std::lock_guard lock(mutex_);
  return timeout_from_outside_;
}

void RunEnding::reword_failure(std::exception_ptr failure) {
  const std::lock_guard lock(mutex_);
  failure_ = std::move(failure);
  out_of_memory_at_.reset();
}

bool RunEnding::wait_until(runtime::Time deadline) {
  return announced_.wait_until(deadline, run_.scheduler->has_spare_core());
}

Results RunEnding::results() const {
  if (failure_) std::rethrow_exception(failure());
  return *results_;
}

std::exception_ptr RunEnding::failure() const {
  const std::lock_guard lock(mutex_);
  return out_of_memory_at_ ? failure_at(*out_of_memory_at_, std::bad_alloc()) : failure_;
}

bool RunEnding::abort_with(runtime::Worker* worker, std::exception_ptr reason,
                           bool overrides_results) {
  {
    const std::lock_guard lock(mutex_);
    if (failure_ || (results_ && !overrides_results)) return false;
    failure_ = std::move(reason);
    entry_ = nullptr;
    aborted_ = true;
  }
  recording_.run_aborted();
  runtime::cancel(worker, run_);
  return true;
}

std::exception_ptr RunEnding::failure_at(SiteId site, const std::exception& error) const {
  const RunError failure(plan_.sites.message(site, "error", describe_failure(plan_, site, error)));
  return std::make_exception_ptr(failure);
}

}  // namespace sluice
