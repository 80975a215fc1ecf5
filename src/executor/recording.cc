#include "executor/recording.h"

#include "base/fail.h"
#include "base/limits.h"
#include "executor/trace.h"
#include "io/file.h"

namespace sluice {

Recording::Recording(Engine& engine, const std::shared_ptr<const Plan>& plan,
                     const RunOptions& options)
    : engine_(engine), plan_(plan), options_(options) {
  if (!options.stats && options.trace.empty()) return;
  recorder_ = std::make_shared<Recorder>(plan, engine.scheduler,
                                         options.trace.empty() ? 0 : limits::kTraceEvents);
}

Recording::~Recording() = default;

void Recording::open_trace() {
  try {
    if (!options_.trace.empty()) trace_file_ = std::make_unique<AtomicFile>(options_.trace);
  } catch (const Error& error) {
    throw InvalidInput(error.what());
  }
}

void Recording::record_until_failure() {
  constexpr size_t kEventsKept = 10'000;
  recorder_ = std::make_shared<Recorder>(plan_, engine_.scheduler, kEventsKept);
  until_failure_ = true;
}

void Recording::run_aborted() {
  if (until_failure_) recorder_->freeze_events();
}

void Recording::finish(runtime::Worker& worker) {
  if (recorder_) recorder_->finish();
  if (!trace_file_) return;
  worker.begin_long_work();
  try {
    write_trace(*recorder_, *trace_file_);
  } catch (const std::exception& error) {
    // The results, or the cause of a failure, matter more than the trace.
    engine_.log(LogLevel::kError, fmt::format("warning: no trace was written: {}", error.what()));
  }
  worker.end_long_work();
}

Stats Recording::stats(std::span<const FoundBlock> live) const {
  if (!options_.stats) fail("the run was started without RunOptions::stats");
  return recorder_->stats(live);
}

}  // namespace sluice
