#include "runtime/select.h"

#include <algorithm>
#include <new>
#include <random>
#include <thread>

#include "runtime/scheduler.h"

namespace sluice::runtime {
namespace {

// Locks those channels of a select that the worker does not own. Locks are taken in address order,
// so that two selects cannot deadlock.
class ChannelLocks {
 public:
  ChannelLocks(std::span<Select::Case> cases, Worker* worker) {
    while (!try_lock(cases, worker)) unlock();
  }
  ChannelLocks(const ChannelLocks&) = delete;
  ChannelLocks& operator=(const ChannelLocks&) = delete;
  ~ChannelLocks() { unlock(); }

 private:
  bool try_lock(std::span<Select::Case> cases, Worker* worker) {
    const auto is_own = [&](const Waiter& each) {
      return worker != nullptr && each.channel->belongs_to(*worker);
    };
    for (const Waiter& each : cases) {
      if (!is_own(each)) each.channel->share(worker);
    }
    // Check ownership again: the worker may have lost channels while it visited their owners.
    first_ = reinterpret_cast<Channel**>(cases.data() + cases.size());
    Channel** last = first_;
    for (const Waiter& each : cases) {
      if (!is_own(each)) *last++ = each.channel;
    }
    std::sort(first_, last, std::less());
    last = std::unique(first_, last);
    locked_ = first_;
    while (locked_ != last && (*locked_)->lock_if_shared(worker)) ++locked_;
    return locked_ == last;
  }
  void unlock() {
    while (locked_ != first_) (*--locked_)->unlock(notices_);
  }

  Notices notices_;
  Channel** first_ = nullptr;
  Channel** locked_ = nullptr;
};

// A task without an owner can be woken as soon as it begins to wait. This keeps its next run from
// tearing down the cases, or freeing the channels, until the last lock has been released.
class Parking {
 public:
  explicit Parking(Task& task) : task_(task) {
    task.parking.store(true, std::memory_order_relaxed);
  }
  Parking(const Parking&) = delete;
  Parking& operator=(const Parking&) = delete;
  ~Parking() { task_.parking.store(false, std::memory_order_release); }

  static void wait_for(const Task& task) {
    while (task.parking.load(std::memory_order_acquire)) std::this_thread::yield();
  }

 private:
  Task& task_;
};

// Worker::random() for a thread that is not a worker.
struct ThreadRandom {
  uint32_t random(uint32_t bound) {
    return std::uniform_int_distribution<uint32_t>(0, bound - 1)(engine);
  }

  std::minstd_rand engine{static_cast<uint32_t>(steady_time())};
};

}  // namespace

template <class Random>
[[gnu::always_inline]] inline Outcome Select::poll(Worker* worker, bool prioritized,
                                                   Random& source) {
  Case* cases = storage();
  for (uint32_t i = 0; i < count_; ++i) {
    // The first ready case of a random order is uniform among the ready ones. The order is drawn
    // only as far as it is needed.
    if (!prioritized)
      std::swap(cases[i].poll_order, cases[i + source.random(count_ - i)].poll_order);
    const Case& next = cases[cases[i].poll_order];
    if (next.channel->would_wait(next.sends)) continue;
    const Outcome outcome = next.channel->attempt(worker, next);
    if (outcome != Outcome::kWouldWait) {
      chosen_ = cases[i].poll_order;
      return outcome;
    }
  }
  return Outcome::kWouldWait;
}

Outcome Select::start(Worker& worker, Task& task, bool prioritized, double timeout_ms) {
  const auto is_own = [&](const Case& each) { return each.channel->belongs_to(worker); };
  if (!std::ranges::all_of(cases(), is_own)) [[unlikely]]
    return start_shared(worker, task, prioritized, timeout_ms);
  const Outcome outcome = poll(&worker, prioritized, worker);
  if (outcome != Outcome::kWouldWait) return outcome;
  if (timeout_ms == kDoNotWait) return Outcome::kTimedOut;
  // Any worker may fire a timer, and any thread may cancel a task that waits in no channel.
  if (timeout_ms > 0 || count_ == 0) {
    const Parking parking(task);
    return park(worker, task, timeout_ms);
  }
  if (!task.begin_wait(&worker.owner())) return Outcome::kCancelled;
  enqueue_cases();
  return Outcome::kParked;
}

[[gnu::noinline]] Outcome Select::start_shared(Worker& worker, Task& task, bool prioritized,
                                               double timeout_ms) {
  const Parking parking(task);
  const ChannelLocks locks(cases(), &worker);
  const Outcome outcome = poll(&worker, prioritized, worker);
  if (outcome != Outcome::kWouldWait) return outcome;
  return timeout_ms == kDoNotWait ? Outcome::kTimedOut : park(worker, task, timeout_ms);
}

Outcome Select::start_on_thread(Task& task, bool prioritized, bool may_wait) {
  thread_local ThreadRandom source;
  const ChannelLocks locks(cases(), nullptr);
  const Outcome outcome = poll(nullptr, prioritized, source);
  if (outcome != Outcome::kWouldWait) return outcome;
  if (!may_wait) return Outcome::kTimedOut;
  task.begin_wait();
  enqueue_cases();
  return Outcome::kParked;
}

Outcome Select::park(Worker& worker, Task& task, double timeout_ms) {
  timers_ = timeout_ms > 0 ? &worker.timers() : nullptr;
  if (!task.begin_wait()) return Outcome::kCancelled;
  try {
    if (has_timeout()) timers_->add(task, after_ms(worker.scheduler().now(), timeout_ms));
  } catch (const std::bad_alloc&) {
    // If the claim fails, the task has just been cancelled, and the canceller will wake it.
    if (task.claim()) throw;
  }
  enqueue_cases();
  return Outcome::kParked;
}

void Select::enqueue_cases() {
  // In the polled order, so that two cases on one channel have equal chances here too.
  for (const Case& polled : cases()) {
    Case& next = storage()[polled.poll_order];
    next.channel->enqueue(next);
  }
}

Outcome Select::finish(Worker* worker, Task& task) {
  Parking::wait_for(task);
  for (Case& each : cases()) each.channel->withdraw(worker, each);
  if (has_timeout()) timers_->remove(task);
  if (task.outcome == Outcome::kDone || task.outcome == Outcome::kClosed) {
    chosen_ = static_cast<Case*>(task.served) - storage();
  }
  return task.outcome;
}

Select& SelectRoom::renew(size_t cases) {
  if (const size_t needed = Select::bytes_for(cases); needed > size_) {
    charge_.set(static_cast<int64_t>(needed));
    bytes_ = std::make_unique_for_overwrite<std::byte[]>(needed);
    size_ = needed;
  }
  return *new (bytes_.get()) Select;
}

}  // namespace sluice::runtime
