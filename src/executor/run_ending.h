#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <optional>
#include <string>

#include "base/function_ref.h"
#include "executor/block.h"
#include "executor/recording.h"
#include "runtime/event.h"
#include "runtime/readiness.h"

namespace sluice {

// How a run ends: with the entry block's results, or with the first failure. Each ending cancels
// the run's task, which then stops the blocks. Thread-safe; `worker` is the caller's, or null.
class RunEnding {
 public:
  RunEnding(runtime::Task& run, const Plan& plan, Recording& recording)
      : run_(run), plan_(plan), recording_(recording) {}

  void entry_started(const Block& entry);
  // Returns nullopt once the entry block has returned or the run is aborted.
  std::optional<bool> entry_is_waiting() const;
  void entry_returned(runtime::Worker& worker, Results results);

  // Before the launch: the other blocks are to run on once the entry block has returned.
  void let_blocks_linger() { may_linger_ = true; }
  // Whether blocks are lingering. lingering_results() may be called only then.
  bool is_lingering() const;
  const Results& lingering_results() const { return *results_; }

  // Has no effect once the entry block has returned, unless the others linger.
  void stop(runtime::Worker* worker, std::exception_ptr reason);
  // abort() and block_failed() take effect even after the entry block has returned.
  void abort(runtime::Worker* worker, std::exception_ptr reason);
  // Call while `error` is being handled. The text from `notes` is appended to the message.
  void block_failed(runtime::Worker& worker, SiteId site, const std::exception& error,
                    FunctionRef<std::string()> notes);
  // Whether it has ended badly, so that nothing that a block still does matters.
  bool aborted() const { return aborted_.load(std::memory_order_relaxed); }

  // Only a worker can report where the blocks are, and it must do so before they are cancelled. So
  // while blocks remain, this only stores the message; the run's task completes it and aborts.
  void time_out_from_outside(std::string message);
  std::string timeout_from_outside() const;

  // Once no block is left.
  void reword_failure(std::exception_ptr failure);
  // Wakes the host, which may then destroy the run.
  void announce();
  // Becomes ready once the run has ended.
  std::shared_ptr<runtime::Readiness> readiness();
  // Call before destroying a run that has ended.
  void wait_for_callback();

  bool has_ended() const { return announced_.is_set(); }
  bool wait_until(runtime::Time deadline);
  // Call these only after the run has ended.
  Results results() const;
  std::exception_ptr failure() const;

 private:
  // Returns whether `reason` became the run's failure.
  bool abort_with(runtime::Worker* worker, std::exception_ptr reason, bool overrides_results);
  std::exception_ptr failure_at(SiteId site, const std::exception& error,
                                const std::string& notes = "") const;

  runtime::Task& run_;
  const Plan& plan_;
  Recording& recording_;
  std::atomic<bool> aborted_{false};

  // On a different cache line from `aborted_`, which every kernel call reads.
  alignas(64) runtime::Event announced_;
  mutable std::mutex mutex_;
  const Block* entry_ = nullptr;
  std::optional<Results> results_;
  std::exception_ptr failure_;
  std::optional<SiteId> out_of_memory_at_;  // If failure_ could not be given its message.
  std::string timeout_from_outside_;
  bool may_linger_ = false;
  bool is_announcing_ = false;
  std::shared_ptr<runtime::Readiness> readiness_;  // Only if the host has asked for it.
};

}  // namespace sluice
