#include "runtime/lookout.h"

#include <chrono>
#include <system_error>
#include <vector>

#include "base/fail.h"
#include "runtime/own_thread.h"
#include "runtime/scheduler.h"

namespace sluice::runtime {

void Lookout::start() {
  if (scheduler_.workers() == 1) return;
  try {
    std::call_once(started_, [this] { thread_ = std::thread([this] { watch(); }); });
  } catch (const std::system_error& error) {
    fail<OutOfMemory>("cannot start a thread: {}", error.what());
  }
}

void Lookout::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Lookout::wake() {
  const std::lock_guard lock(mutex_);
  asleep_ = false;
  changed_.notify_one();
}

void Lookout::watch() {
  constexpr int kQuietLooksBeforeSleep = 100;
  const OwnThread thread("sluice-lookout", scheduler_, nullptr);
  std::vector<uint32_t> seen(scheduler_.workers());
  std::unique_lock lock(mutex_);
  for (int quiet = 0; !stopped_; ++quiet) {
    // Workers read the flag without a fence, so scan once more well after setting it.
    if (quiet == kQuietLooksBeforeSleep) asleep_ = true;
    if (quiet > kQuietLooksBeforeSleep) {
      changed_.wait(lock, [&] { return stopped_ || !asleep_; });
      quiet = 0;
    }
    changed_.wait_for(lock, std::chrono::milliseconds(1), [&] { return stopped_; });
    lock.unlock();
    for (int i = 0; i < scheduler_.workers(); ++i) {
      const uint32_t stretch = scheduler_.worker(i).short_stretch();
      if (std::exchange(seen[i], stretch) != stretch) {
        quiet = 0;
        asleep_ = false;
      } else if (quiet < kQuietLooksBeforeSleep) {
        scheduler_.worker(i).relieve(stretch);
      }
    }
    lock.lock();
  }
}

}  // namespace sluice::runtime
