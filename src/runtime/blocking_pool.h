#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/worker.h"

namespace sluice::runtime {

// Ordinary threads for calls that wait for something other than the CPU. The pool grows to the peak
// number of concurrent calls, which the callers must limit.
class BlockingPool {
 public:
  // All calls must have returned.
  ~BlockingPool();

  // Runs `call` on a pool thread while the task is suspended with its fiber, and rethrows the
  // call's exception. Sets `worker` to the worker on which the task resumes.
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
