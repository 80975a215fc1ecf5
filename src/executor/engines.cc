#include "executor/engines.h"

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "executor/calling_run.h"

namespace sluice {

Engines::Engines(const ExecutorOptions& options)
    : options_(options), first_(levels_.emplace_back(options)) {}

Engine& Engines::for_new_run(bool awaited) {
  const std::vector<const runtime::Scheduler*> held = CallingRun::held_schedulers();
  if (held.empty()) return first_;
  const std::lock_guard lock(mutex_);
  const auto is_held = [&](const Engine& engine) {
    return std::ranges::count(held, &engine.scheduler) > 0;
  };
  // An awaited run takes an engine after all held ones, so waits cannot form a cycle. Other runs
  // may each start the next indefinitely, so they take the first free engine.
  const auto chosen = awaited ? std::find_if(levels_.rbegin(), levels_.rend(), is_held).base()
                              : std::ranges::find_if_not(levels_, is_held);
  if (chosen != levels_.end()) return *chosen;
  if (std::ssize(levels_) == limits::kRunNesting) {
    fail("runs that kernels or callbacks start nest at most {} deep", limits::kRunNesting);
  }
  return levels_.emplace_back(options_, false, &first_);
}

}  // namespace sluice
