// A child of fork() has none of its parent's threads, and keeps every lock that they held.
#pragma once

#include <cstdint>

namespace sluice {

// Remembers the process that made it.
class MakingProcess {
 public:
  MakingProcess();
  // False in a child.
  bool is_this_one() const;

 private:
  uint32_t forks_;
};

// While one lives, fork() waits. For stretches that call nothing of the host's.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();

  // Returns once those that live now have ended.
  static void wait_for_all();
};

}  // namespace sluice
