// How a channel changes from owned to shared, and back.
#include <algorithm>
#include <mutex>

#include "runtime/channel.h"
#include "runtime/scheduler.h"

namespace sluice::runtime {
namespace {

// This many lock operations cost more than the longest wait for an owner to answer a visit.
constexpr uint16_t kMostPatience = 1024;

}  // namespace

void Channel::give_to(Worker& worker) {
  if (patience_ == kForEver || !worker.takes_channels()) return;
  const bool quick = width_ == 1 && !probe_;
  holder_.store(worker.owner().address() | (quick ? 0 : kNotQuick), std::memory_order_relaxed);
}

void Channel::share(Worker* worker) {
  Owner* owner = this->owner();
  if (owner == nullptr) return;
  owner->visit([&] {
    const std::lock_guard lock(lock_);
    if (this->owner() == owner) disown();
  });
  if (worker != nullptr) worker->count_crossing(*owner, Worker::kVisitCost);
}

void Channel::share_and_lock(Worker* worker) {
  do {
    share(worker);
  } while (!lock_if_shared(worker));
}

void Channel::disown() {
  holder_.store(kShared, std::memory_order_relaxed);
  patience_ = std::min<uint16_t>(2 * patience_, kMostPatience);
  streak_ = 0;
  for (Waiters* waiters : {&receivers_, &senders_}) {
    for (const Waiter& waiter : *waiters) waiter.task->disown();
  }
}

bool Channel::lock_if_shared(Worker* worker) {
  lock_.lock();
  if (owner() != nullptr) {
    lock_.unlock();
    return false;
  }
  if (patience_ != kForEver) count_use(worker);
  return true;
}

void Channel::count_use(Worker* worker) {
  if (worker == nullptr) {
    holder_.store(kShared, std::memory_order_relaxed);
    patience_ = kMostPatience;
    return;
  }
  if (worker->scheduler().simulated()) return;
  const Owner* last = Owner::at(holder_.load(std::memory_order_relaxed));
  if (last != &worker->owner()) {
    if (last != nullptr) worker->count_crossing(*last, Worker::kCrossingCost);
    holder_.store(worker->owner().address() | kShared, std::memory_order_relaxed);
    streak_ = 0;
  } else if (streak_ < patience_) {
    ++streak_;
  } else {
    give_to(*worker);
  }
}

std::shared_ptr<Readiness> Channel::readiness(bool sends) {
  const Exclusive exclusive(*this, nullptr);
  keep_shared();
  if (!watched_) watched_ = std::make_unique<Watched>();
  std::shared_ptr<Readiness>& readiness = sends ? watched_->to_send : watched_->to_recv;
  if (!readiness) readiness = std::make_shared<Readiness>();
  return readiness;
}

void Channel::update_readiness(Notices& notices) {
  notices.update(watched_->to_send, !would_wait(true));
  notices.update(watched_->to_recv, !would_wait(false));
}

void Channel::unlock_and_notify() {
  Notices notices;
  unlock(notices);
}

bool Channel::try_lock_in_stopped_world(const Scheduler& stopped) {
  if (!lock_.try_lock()) return false;
  Owner* owner = this->owner();
  if (owner == nullptr || owner->group() == &stopped || owner->try_visit([&] { disown(); })) {
    return true;
  }
  lock_.unlock();
  return false;
}

}  // namespace sluice::runtime
