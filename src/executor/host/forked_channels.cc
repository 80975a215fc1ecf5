#include "executor/host/forked_channels.h"

#include <pthread.h>

#include <atomic>

#include "base/fail.h"
#include "executor/typed_channel.h"

namespace sluice {
namespace {

std::atomic<int> runs_sharing_channels{0};
bool forked_while_sharing = false;

[[gnu::constructor]] void watch_for_forks_while_sharing() {
  pthread_atfork(nullptr, nullptr, [] { forked_while_sharing = runs_sharing_channels > 0; });
}

}  // namespace

SharingChannels::SharingChannels() { ++runs_sharing_channels; }

SharingChannels::~SharingChannels() { --runs_sharing_channels; }

bool is_usable_after_fork(const TypedChannel& channel) {
  return !forked_while_sharing || channel.origin().process.is_this_one();
}

void check_usable_after_fork(const TypedChannel& channel) {
  if (is_usable_after_fork(channel)) return;
  fail(
      "this process was forked while a run could use the Channel, and has none of that run's "
      "threads; make a new Channel and a new Executor in the child");
}

}  // namespace sluice
