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

// Messages carry channels, so such a run may have reached any that was made before the fork.
bool is_usable_after_fork(const TypedChannel& channel);
// Throws Error if not.
void check_usable_after_fork(const TypedChannel& channel);

}  // namespace sluice
