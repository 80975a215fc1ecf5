#pragma once

#include <vector>

#include "executor/typed_channel.h"

namespace sluice {

// Locks the host and other executors out of channels while a scheduler's world is stopped.
class LockedChannels {
 public:
  explicit LockedChannels(const runtime::Scheduler& stopped) : stopped_(stopped) {}
  LockedChannels(const LockedChannels&) = delete;
  LockedChannels& operator=(const LockedChannels&) = delete;
  ~LockedChannels() {
    for (runtime::Channel* channel : locked_) channel->unlock(notices_);
  }

  // The channel must not have been added before. Only tries the lock, since waiting could deadlock.
  void add(runtime::Channel& channel) {
    locked_.push_back(&channel);  // First, since it may throw.
    if (channel.try_lock_in_stopped_world(stopped_)) return;
    locked_.pop_back();
    busy_ = true;
  }
  // Whether another thread was using a channel. The caller must then give up and retry later.
  bool busy() const { return busy_; }

 private:
  const runtime::Scheduler& stopped_;
  runtime::Notices notices_;
  std::vector<runtime::Channel*> locked_;
  bool busy_ = false;
};

}  // namespace sluice
