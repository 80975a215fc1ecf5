#include "executor/run_wait.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/fork.h"
#include "executor/calling_run.h"
#include "executor/run_state.h"
#include "runtime/own_thread.h"

namespace sluice {
namespace {

struct WaitingThread {
  const RunWait* wait;
  const RunState* awaited;
  // The run and threads that this wait ties up. Either pointer may be null.
  const RunState* caller;
  const runtime::Scheduler* scheduler = nullptr;
  int workers = 0;
  int blocking_threads = 0;
};

std::mutex waiting_threads_mutex;
std::vector<WaitingThread> waiting_threads;

bool has_blocking_kernel(const Plan& plan) {
  return std::ranges::any_of(plan.kernel_calls,
                             [](const KernelCall& call) { return call.bound.kernel().blocking; });
}

// Why `run` cannot end for as long as all of `stuck` wait.
std::optional<std::string_view> obstacle_to(const RunState& run,
                                            const std::vector<WaitingThread>& stuck) {
  if (run.ending().has_ended()) return {};
  int workers = 0;
  int64_t blocking_threads = 0;
  bool holds_the_runtime = false;
  for (const WaitingThread& thread : stuck) {
    if (thread.caller == &run) {
      return "a kernel or callback cannot wait for its own run, or for one that is waiting for it";
    }
    if (thread.scheduler != run.scheduler) continue;
    workers += thread.workers;
    blocking_threads += thread.blocking_threads;
    // Outside kernels and callbacks, a worker keeps its ready tasks, and may have stopped the
    // world.
    holds_the_runtime = holds_the_runtime || (thread.workers > 0 && thread.caller == nullptr);
  }
  if (holds_the_runtime) {
    return "code that saves, restores or releases a resource or a buffer cannot wait for a run on "
           "the same workers; wait in a kernel";
  }
  if (workers == run.scheduler->workers()) {
    return "every worker would be waiting for a run that needs one; add the kernel that waits with "
           "{.blocking = true}";
  }
  if (blocking_threads == run.engine().blocking_turns.capacity() &&
      has_blocking_kernel(run.plan())) {
    return "every blocking thread would be waiting for a run that needs one; raise "
           "ExecutorOptions::blocking_threads";
  }
  return {};
}

}  // namespace

RunWait::RunWait(const RunState& awaited) {
  WaitingThread own{.wait = this, .awaited = &awaited, .caller = CallingRun::current()};
  if (const runtime::OwnThread* thread = runtime::OwnThread::current()) {
    own.scheduler = &thread->scheduler;
    (thread->worker != nullptr ? own.workers : own.blocking_threads) = 1;
  }
  if (own.caller == nullptr && own.scheduler == nullptr) return;

  const ForkDelay delay;
  const std::lock_guard lock(waiting_threads_mutex);
  // Take every thread to be stuck, and free them one by one as their runs prove able to end.
  std::vector<WaitingThread> stuck = waiting_threads;
  stuck.push_back(own);
  while ((refusal_ = obstacle_to(awaited, stuck))) {
    const auto freed = std::ranges::find_if(
        stuck, [&](const WaitingThread& thread) { return !obstacle_to(*thread.awaited, stuck); });
    if (freed == stuck.end()) return;
    stuck.erase(freed);
  }
  waiting_threads.push_back(own);
  listed_ = true;
}

RunWait::~RunWait() {
  if (!listed_) return;
  const ForkDelay delay;
  const std::lock_guard lock(waiting_threads_mutex);
  std::erase_if(waiting_threads, [&](const WaitingThread& thread) { return thread.wait == this; });
}

}  // namespace sluice
