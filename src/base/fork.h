// A child of fork() has none of its parent's threads, and keeps every lock that they held.
#pragma once

#include <cstdint>

namespace sluice {

// Remembers which process constructed this object.
class MakingProcess {
 public:
  MakingProcess();
  // Returns false in a forked child of that process.
  bool is_this_one() const;

 private:
  uint32_t forks_;
};

// Blocks fork() while an instance exists. Only for code that never calls into the host.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();

  // Returns once all existing ForkDelays have been destroyed.
  static void wait_for_all();
};

}  // namespace sluice
