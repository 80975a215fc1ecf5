#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "executor/stuck.h"

namespace sluice {

class RunState;

// Decides when a run searches for stuck blocks, and acts on the result: it ends the run if the
// entry block is stuck, and warns otherwise. Used by the run's own task.
class DeadlockWatch {
 public:
  explicit DeadlockWatch(RunState& run) : run_(run) {}

  void begin(runtime::Time now);
  // Searches if that is due. Returns when to call it again.
  runtime::Time advance(runtime::Worker& worker, runtime::Time now);

  // As find_stuck(), with the references that the run itself holds.
  std::optional<std::vector<FoundBlock>> stuck_among(const std::vector<FoundBlock>& all) const;
  // Ends the run if a block that outlived the entry block can never end. The world must be stopped.
  void report_leaks(runtime::Worker* worker);
  // Records a contained failure, the likeliest cause of a later deadlock. Any block may call this.
  void note_contained(SiteId site, const std::string& cause);

 private:
  std::string describe(std::span<const FoundBlock> stuck);
  void search(runtime::Worker& worker);
  void report_deadlock(runtime::Worker& worker, const std::vector<FoundBlock>& all,
                       const std::vector<FoundBlock>& stuck);
  void warn_of_leaks(const std::vector<FoundBlock>& stuck);

  RunState& run_;
  runtime::Time began_ = 0;
  runtime::Time last_search_ = 0;
  runtime::Time next_search_ = 0;
  std::optional<runtime::Time> report_by_;  // While the entry block is found stuck.
  std::mutex mutex_;
  std::optional<std::pair<SiteId, std::string>> last_contained_;
};

}  // namespace sluice
