// Splitting one step of a task over idle workers.
#include <exception>
#include <mutex>
#include <thread>

#include "runtime/scheduler.h"
#include "runtime/worker.h"

namespace sluice::runtime {

// Lives on its owner's fiber. A helper joins under the owner's queue lock, and the owner stays
// until every helper has left.
struct Job {
  // The owner takes pieces from the front and helpers from the back, so that from one job to the
  // next a core mostly meets the part of a tensor that is in its own cache.
  void work(Worker& worker, bool is_owner) {
    for (int64_t front = 0; taken++ < pieces;) {
      try {
        piece(is_owner ? front++ : pieces - ++taken_by_helpers, worker);
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
        taken = pieces;
      }
    }
  }

  Task& owner;
  const int64_t pieces;
  const FunctionRef<void(int64_t, Worker&)> piece;
  std::atomic<int64_t> taken{0};
  std::atomic<int64_t> taken_by_helpers{0};
  std::atomic<int> members{1};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
};

void Worker::parallel_for(Worker*& self, Task& task, int64_t pieces,
                          FunctionRef<void(int64_t, Worker&)> piece) {
  Worker& worker = *self;
  if (pieces <= 1 || worker.scheduler_.workers() == 1) {
    for (int64_t i = 0; i < pieces; ++i) piece(i, worker);
    return;
  }
  worker.begin_long_work();
  Job job{task, pieces, piece};
  const auto post = [&](Job* posted) {
    const std::lock_guard lock(worker.queue_lock_);
    worker.job_.store(posted, std::memory_order_relaxed);
  };
  post(&job);
  worker.scheduler_.recruit_helper();
  job.work(worker, true);
  post(nullptr);

  // The last pieces usually finish soon, so spin. If a helper has been descheduled, the task
  // suspends with its fiber, and the worker runs other tasks.
  constexpr Time kSpinTime = 300'000;
  for (const Time give_up = steady_time() + kSpinTime; job.members > 1;) {
    if (steady_time() < give_up) {
      relax_cpu();
      continue;
    }
    try {
      self = &worker.suspend(task, [&job, &task](Worker& now) {
        Task& owner = task;
        if (--job.members == 0) now.wake(owner);
      });
      self->begin_long_work();
    } catch (const std::exception&) {
      // No spare fiber is available, and the helpers still use this stack, so keep waiting.
      std::this_thread::yield();
    }
  }
  if (job.failed) std::rethrow_exception(job.failure);
}

bool Worker::help(Worker& owner) {
  if (owner.job_.load(std::memory_order_relaxed) == nullptr) return false;
  Job* job = nullptr;
  {
    const std::lock_guard lock(owner.queue_lock_);
    job = owner.job_.load(std::memory_order_relaxed);
    if (job == nullptr) return false;
    if (job->taken >= job->pieces) {
      owner.job_.store(nullptr, std::memory_order_relaxed);
      return false;
    }
    ++job->members;
  }
  scheduler_.end_search();
  begin_long_work();
  job->work(*this, false);
  Task& task = job->owner;
  const bool last = --job->members == 0;
  end_long_work();
  if (last) wake(task);
  scheduler_.begin_search();
  return true;
}

}  // namespace sluice::runtime
