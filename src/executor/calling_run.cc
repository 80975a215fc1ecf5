#include "executor/calling_run.h"

#include <unistd.h>

#include <string_view>
#include <tuple>
#include <utility>

#include "executor/run_state.h"
#include "runtime/own_thread.h"

namespace sluice {
namespace {

constinit thread_local CallingRun* innermost_call = nullptr;

}  // namespace

CallingRun::CallingRun(const RunState& run, const FunctionCall* function)
    : run_(run),
      function_(function),
      innermost_(innermost_call),
      outer_(std::exchange(innermost_, this)) {}

CallingRun::~CallingRun() {
  innermost_ = outer_;
  // A simulated run uses only the thread that forked, so it can continue in the child.
  if (process_.is_this_one() || run_.scheduler->simulated()) return;
  constexpr std::string_view kMessage =
      "sluice: a child of fork() returned from a kernel or callback, but has none of the run's "
      "threads; end it there with exec() or _exit()\n";
  std::ignore = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(1);
}

const RunState* CallingRun::current() {
  return innermost_call == nullptr ? nullptr : &innermost_call->run_;
}

// Not inlined, since a fiber may change threads and a compiler may keep a thread_local's address.
[[gnu::noinline]] const FunctionCall* CallingRun::current_function() {
  const CallingRun* call = innermost_call;
  return call == nullptr ? nullptr : call->function_;
}

std::weak_ptr<const StartingCall> CallingRun::starting_call() {
  CallingRun* call = innermost_call;
  if (call == nullptr) return {};
  if (!call->starting_call_) {
    call->starting_call_ = std::make_shared<const StartingCall>(
        StartingCall{call->run_.scheduler, call->run_.started_by});
  }
  return call->starting_call_;
}

std::vector<const runtime::Scheduler*> CallingRun::held_schedulers() {
  std::vector<const runtime::Scheduler*> held;
  if (const auto* thread = runtime::OwnThread::current()) held.push_back(&thread->scheduler);
  for (auto call = starting_call().lock(); call; call = call->outer.lock()) {
    held.push_back(call->scheduler);
  }
  return held;
}

}  // namespace sluice
