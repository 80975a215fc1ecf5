#include "runtime/blocking_pool.h"

#include <system_error>

#include "base/fail.h"
#include "runtime/own_thread.h"
#include "runtime/scheduler.h"

namespace sluice::runtime {

BlockingPool::~BlockingPool() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void BlockingPool::run(Worker*& worker, Task& task, FunctionRef<void()> call) {
  if (worker->scheduler().simulated()) return call();
  {
    const std::lock_guard lock(mutex_);
    try {
      if (calls_ >= threads_.size()) {
        threads_.emplace_back([this, scheduler = task.scheduler] { serve(*scheduler); });
      }
    } catch (const std::system_error& error) {
      fail<OutOfMemory>("cannot start a thread: {}", error.what());
    }
    ++calls_;
  }
  Call queued{task, call, nullptr};
  try {
    worker = &worker->suspend(task, [this, &queued](Worker& /*unused*/) {
      queued.task.scheduler->begin_blocking_call();
      const std::lock_guard lock(mutex_);
      queue_.push_back(&queued);
      changed_.notify_one();
    });
  } catch (...) {
    const std::lock_guard lock(mutex_);
    --calls_;
    throw;
  }
  if (queued.failure) std::rethrow_exception(queued.failure);
}

void BlockingPool::serve(const Scheduler& scheduler) {
  const OwnThread thread("sluice-blocking", scheduler, nullptr);
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return stopped_ || !queue_.empty(); });
    if (queue_.empty()) return;
    Call& call = *queue_.front();
    queue_.pop_front();
    lock.unlock();
    try {
      const UnderBudget counted(call.task.scheduler->memory());
      call.function();
    } catch (...) {
      call.failure = std::current_exception();
    }
    call.task.scheduler->end_blocking_call();
    lock.lock();
    --calls_;
    call.task.wake_from_outside();
  }
}

}  // namespace sluice::runtime
