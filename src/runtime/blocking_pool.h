#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/worker.h"

namespace sluice::runtime {

// Ordinary threads for calls that wait for something other than the CPU. There are as many as there
// have been calls at once, which the callers bound.
class BlockingPool {
 public:
  // Every call has returned by now.
  ~BlockingPool();

  // Runs `call` on one of the threads while the task waits with its
  // fiber; then rethrows its exception. `worker` is set to the one on which the task goes on.
  void run(Worker*& worker, Task& task, FunctionRef<void()> call);

 private:
  struct Call {
    Task& task;
    FunctionRef<void()> function;
    std::exception_ptr failure;
  };

  void serve(const Scheduler& scheduler);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Call*> queue_;
  std::vector<std::thread> threads_;
  size_t calls_ = 0;  // Queued, running or about to be queued.
  bool stopped_ = false;
};

}  // namespace sluice::runtime
