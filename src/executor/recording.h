#pragma once

#include <memory>

#include "executor/engine.h"
#include "executor/stuck.h"

namespace sluice {

class AtomicFile;

// What a run was asked to record, and what becomes of that: statistics, a trace, or the last events
// before a failure.
class Recording {
 public:
  Recording(Engine& engine, const std::shared_ptr<const Plan>& plan, const RunOptions& options);
  ~Recording();

  // Call these two before the launch. open_trace() throws InvalidInput.
  void open_trace();
  void record_until_failure();

  // Null if nothing is recorded.
  Recorder* recorder() const { return recorder_.get(); }

  void run_aborted();
  void finish(runtime::Worker& worker);
  // As Recorder::stats().
  Stats stats(std::span<const FoundBlock> live = {}) const;

 private:
  Engine& engine_;
  const std::shared_ptr<const Plan>& plan_;
  const RunOptions& options_;
  std::shared_ptr<Recorder> recorder_;
  bool until_failure_ = false;
  std::unique_ptr<AtomicFile> trace_file_;
};

}  // namespace sluice
