#include "runtime/timers.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>
#include <mutex>

#include "base/assert.h"

namespace sluice::runtime {

Time steady_time() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::chrono::steady_clock::time_point as_time_point(Time deadline) {
  using std::chrono::nanoseconds;
  return std::chrono::steady_clock::time_point(
      std::min<nanoseconds>(nanoseconds(deadline), std::chrono::years(100)));
}

Time coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

Time after_ms(Time now, double ms) {
  constexpr double kCenturyMs = 100 * 365.25 * 24 * 3600 * 1000;
  if (!(ms > 0)) return now;
  Time deadline = 0;
  const auto delay = static_cast<Time>(std::ceil(std::min(ms, kCenturyMs) * 1e6));
  return __builtin_add_overflow(now, delay, &deadline) ? kNever - 1 : deadline;
}

void Timers::add(Task& task, Time deadline) {
  const std::lock_guard lock(lock_);
  SLUICE_ASSERT(task.timer == Task::kNoTimer, "a task has one timer at a time");
  heap_.emplace_back();
  settle(heap_.size() - 1, {deadline, &task});
  publish_earliest();
}

void Timers::remove(Task& task) {
  const std::lock_guard lock(lock_);
  if (task.timer != Task::kNoTimer) erase(task.timer);
}

Task* Timers::claim_due(Time now) {
  if (earliest() > now) return nullptr;
  const std::lock_guard lock(lock_);
  while (!heap_.empty() && heap_[0].deadline <= now) {
    Task* task = heap_[0].task;
    erase(0);
    if (task->claim()) {
      task->outcome = Outcome::kTimedOut;
      return task;
    }
  }
  return nullptr;
}

Time Timers::earliest_of_program() const {
  Time earliest = kNever;
  // The second earliest is a child of the root.
  for (size_t i = 0; i < std::min<size_t>(heap_.size(), 3); ++i) {
    if (!heap_[i].task->is_housekeeping) earliest = std::min(earliest, heap_[i].deadline);
  }
  return earliest;
}

void Timers::erase(size_t index) {
  heap_[index].task->timer = Task::kNoTimer;
  const Entry last = heap_.back();
  heap_.pop_back();
  if (index < heap_.size()) settle(index, last);
  publish_earliest();
}

void Timers::settle(size_t index, Entry entry) {
  const auto put = [&](Entry moved) {
    heap_[index] = moved;
    moved.task->timer = index;
  };
  while (index > 0 && entry.deadline < heap_[(index - 1) / 2].deadline) {
    put(heap_[(index - 1) / 2]);
    index = (index - 1) / 2;
  }
  for (size_t child = 2 * index + 1; child < heap_.size(); child = 2 * index + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].deadline < heap_[child].deadline) ++child;
    if (entry.deadline <= heap_[child].deadline) break;
    put(heap_[child]);
    index = child;
  }
  put(entry);
}

void Timers::publish_earliest() {
  // Release is enough: the worker that adds a timer watches it until Worker::leave(), which orders
  // this store before the hand-over.
  earliest_.store(heap_.empty() ? kNever : heap_[0].deadline, std::memory_order_release);
}

}  // namespace sluice::runtime
