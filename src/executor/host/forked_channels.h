// A child of fork() finds channels as its parent's workers left them: perhaps locked, and with
// waiting blocks that will never run.
#pragma once

namespace sluice {

class TypedChannel;

// Lives while a run that shares channels with the host is under way.
class SharingChannels {
 public:
  SharingChannels();
  SharingChannels(const SharingChannels&) = delete;
  SharingChannels& operator=(const SharingChannels&) = delete;
  ~SharingChannels();
};

// False if such a run was active at the fork and the channel is older than the fork. Messages carry
// channels, so the run may have reached any of them.
bool is_usable_after_fork(const TypedChannel& channel);
// Throws Error unless is_usable_after_fork().
void check_usable_after_fork(const TypedChannel& channel);

}  // namespace sluice
