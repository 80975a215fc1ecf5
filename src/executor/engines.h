#pragma once

#include <deque>
#include <mutex>

#include "base/fork.h"
#include "executor/engine.h"

namespace sluice {

// The engines of one executor. A kernel or callback that starts a run and waits for it ties up its
// thread, and every thread might do so. A nested run therefore gets its threads from another
// engine. All engines share the first one's plans and memory limit.
class Engines {
 public:
  explicit Engines(const ExecutorOptions& options);

  Engine& first() const { return first_; }
  // Picks the engine for a run that the calling thread starts. `awaited` means that the thread will
  // wait for the run. Throws Error past the nesting limit.
  Engine& for_new_run(bool awaited);

  const MakingProcess process;

 private:
  const ExecutorOptions options_;
  std::mutex mutex_;
  std::deque<Engine> levels_;
  Engine& first_;
};

}  // namespace sluice
