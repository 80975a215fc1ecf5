#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "runtime/tasks.h"

namespace sluice::runtime {
namespace {

// Each frame skips far more than a page, as a careless kernel's might.
constexpr size_t kFrameBytes = 200'000;

[[gnu::noinline]] int use_stack(size_t frames) {
  std::array<volatile char, kFrameBytes> frame;
  frame[0] = 1;
  return frames <= 1 ? 0 : use_stack(frames - 1) + frame[0];
}

// Without this an overflow would fault on the first unmapped page, guard or no guard.
void fill_gaps_below_this_stack() {
  const auto page = static_cast<size_t>(getpagesize());
  char* const top = static_cast<char*>(__builtin_frame_address(0));
  char* at = top - reinterpret_cast<uintptr_t>(top) % page;
  for (size_t filled = 0; filled < 2 * Fibers::kStackBytes; filled += page, at -= page) {
    // It fails where there is a mapping already.
    [[maybe_unused]] const void* mapped = mmap(
        at, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  }
}

TEST(FibersDeathTest, AStackOverflowFaults) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    Scheduler scheduler(1);
    StepTask task(scheduler, [](Worker&, StepTask&) -> bool {
      constexpr size_t kFramesThatFit = Fibers::kStackBytes / kFrameBytes;
      fill_gaps_below_this_stack();
      use_stack(kFramesThatFit - 1);
      std::fputs("the stack is whole\n", stderr);
      use_stack(kFramesThatFit + 1);
      std::_Exit(0);
    });
    scheduler.inject(task);
    task.join();
  };
  EXPECT_DEATH(run(), "the stack is whole");
}

}  // namespace
}  // namespace sluice::runtime
