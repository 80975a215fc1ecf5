#pragma once

#include <deque>
#include <mutex>

#include "base/fork.h"
#include "executor/engine.h"

namespace sluice {

// The engines of one executor. A kernel or callback that starts a run and waits for it holds its
// thread meanwhile, and every thread might do so. That run therefore gets threads of its own, from
// another engine. The engines share the first one's plans and memory limit.
class Engines {
 public:
  explicit Engines(const ExecutorOptions& options);

  Engine& first() const { return first_; }
  // For a run that the calling thread starts, and is sure to wait for if `awaited`. Throws Error
  // past the limit on nesting.
  Engine& for_new_run(bool awaited);

  const MakingProcess process;

 private:
  const ExecutorOptions options_;
  std::mutex mutex_;
  std::deque<Engine> levels_;
  Engine& first_;
};

}  // namespace sluice
