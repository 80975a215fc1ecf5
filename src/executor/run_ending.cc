#include "executor/run_ending.h"

#include "base/host_error.h"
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
  if (!may_linger_) runtime::cancel(&worker, run_);
}

bool RunEnding::is_lingering() const {
  if (!may_linger_) return false;
  const std::lock_guard lock(mutex_);
  return results_ && !failure_;
}

void RunEnding::stop(runtime::Worker* worker, std::exception_ptr reason) {
  abort_with(worker, std::move(reason), may_linger_);
}

void RunEnding::abort(runtime::Worker* worker, std::exception_ptr reason) {
  abort_with(worker, std::move(reason), true);
}

void RunEnding::block_failed(runtime::Worker& worker, SiteId site, const std::exception& error,
                             FunctionRef<std::string()> notes) {
  try {
    abort(&worker, failure_at(site, error, notes()));
  } catch (const std::bad_alloc&) {
    // Build the message later, once the blocks have ended and freed their memory.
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

void RunEnding::announce() {
  std::unique_lock lock(mutex_);
  is_announcing_ = true;
  const std::shared_ptr<runtime::Readiness> readiness = readiness_;
  lock.unlock();
  if (!readiness) return announced_.set();
  if (readiness->set(true, [&] { announced_.set(); })) readiness->notify();
}

std::shared_ptr<runtime::Readiness> RunEnding::readiness() {
  const std::lock_guard lock(mutex_);
  if (readiness_) return readiness_;
  readiness_ = std::make_shared<runtime::Readiness>();
  if (is_announcing_) {
    announced_.wait_until(runtime::kNever);
    std::ignore = readiness_->set(true);  // It has no callback yet.
  }
  return readiness_;
}

void RunEnding::wait_for_callback() {
  if (readiness_) readiness_->wait_for_calls();
}

bool RunEnding::wait_until(runtime::Time deadline) {
  return run_.scheduler->wait_for_workers(announced_, deadline);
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

std::exception_ptr RunEnding::failure_at(SiteId site, const std::exception& error,
                                         const std::string& notes) const {
  struct Nesting : RunError, std::nested_exception {
    using RunError::RunError;
  };
  const std::string message =
      plan_.sites.message(site, "error", describe_failure(plan_, site, error)) + notes;
  // Nest the exception only if the user's code threw it; no other is of use to the host.
  if (dynamic_cast<const detail::HostError*>(&error) == nullptr) {
    return std::make_exception_ptr(RunError(message));
  }
  return std::make_exception_ptr(Nesting(message));
}

}  // namespace sluice
