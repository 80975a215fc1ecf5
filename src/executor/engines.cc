#include "executor/engines.h"

#include "base/fail.h"
#include "base/limits.h"
#include "runtime/own_thread.h"

namespace sluice {

Engines::Engines(const ExecutorOptions& options)
    : options_(options), first_(levels_.emplace_back(options)) {}

int Engines::level_of_caller() const {
  const runtime::OwnThread* thread = runtime::OwnThread::current();
  for (int level = 0; thread != nullptr && level < std::ssize(levels_); ++level) {
    if (&levels_[level].scheduler == &thread->scheduler) return level;
  }
  return -1;
}

Engine& Engines::for_new_run() {
  if (runtime::OwnThread::current() == nullptr) return first_;
  const std::lock_guard lock(mutex_);
  const int level = level_of_caller() + 1;
  if (level == limits::kRunNesting) {
    fail("runs that kernels or callbacks start nest at most {} deep", limits::kRunNesting);
  }
  if (level == std::ssize(levels_)) levels_.emplace_back(options_, false, &first_);
  return levels_[level];
}

bool Engines::caller_is_nested_in(const Engine& engine) const {
  const std::lock_guard lock(mutex_);
  for (int level = level_of_caller() - 1; level >= 0; --level) {
    if (&levels_[level] == &engine) return true;
  }
  return false;
}

}  // namespace sluice
