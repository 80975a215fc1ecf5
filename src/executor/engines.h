#pragma once

#include <deque>
#include <mutex>

#include "base/fork.h"
#include "executor/engine.h"

namespace sluice {

// The engines of one executor. A kernel or callback that starts a run and waits for it holds its
// thread meanwhile, and every thread might do so. That run therefore gets threads of its own, from
// the next engine. The engines share the first one's plans and memory limit.
class Engines {
 public:
  explicit Engines(const ExecutorOptions& options);

  Engine& first() const { return first_; }
  // For a run that the calling thread starts. Throws Error past the limit on nesting.
  Engine& for_new_run();
  // Whether the calling thread works for a run that a kernel on `engine` may be waiting for.
  bool caller_is_nested_in(const Engine& engine) const;

  const MakingProcess process;

 private:
  // The index of the engine that the calling thread serves, or -1.
  int level_of_caller() const;

  const ExecutorOptions options_;
  mutable std::mutex mutex_;
  std::deque<Engine> levels_;
  Engine& first_;
};

}  // namespace sluice
