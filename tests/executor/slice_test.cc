// A block that loops over slow kernels still gives way: to other blocks, and to a snapshot.
#include <thread>

#include "executor/fixture.h"
#include "runtime/event.h"
#include "sluice/kernels.h"
#include "support/scratch.h"

namespace sluice::text {
namespace {

// How often `step` ran on one worker before a block that was ready all along got its turn.
int64_t steps_before_a_turn(const std::string& set_up, const std::string& step,
                            const Kernels& kernels = {}) {
  const std::string leave_if_signalled = op("select", R"(
      cases { recv { channel: "c" } ops { jump: RETURN } }
      cases { default {} })");
  const Program hog =
      program(result("steps") + set_up + set("steps", "0") + create("c", 1) + go("signal", {"c"}) +
                  forever(step + let("steps", "add", {"steps", "1"}) + leave_if_signalled),
              block("signal", param("c", kInts) + send("c", {"1"})));
  // The steps' results are not used.
  return Executor({.workers = 1, .optimize = false})
      .run(hog.with_kernels(kernels))["steps"]
      .item<int64_t>();
}

TEST(SliceTest, TheWorkOfListKernelsCounts) {
  const std::string long_list = let("x", "fill", {"1", "1"}) +
                                let("l", "sequence_construct", {"x"}) +
                                repeat("40000", let("l", "sequence_insert", {"l", "x"}));
  for (const std::string& step :
       {let("m", "sequence_erase", {"l"}), let("m", "sequence_insert", {"l", "x"}),
        let("l", "sequence_insert", {"l", "x", "0"}), let("m", "concat_from_sequence", {"l"})}) {
    EXPECT_LE(steps_before_a_turn(long_list, step), 8) << step;
  }
}

TEST(SliceTest, TheTimeOfAKernelCountsWhateverItsWork) {
  Kernels kernels;
  kernels.add("slow", [] { std::this_thread::sleep_for(std::chrono::milliseconds(25)); });
  EXPECT_LE(steps_before_a_turn("", op("kernel", R"(type: "slow")"), kernels), 2);
}

TEST(SliceTest, ALoopOfKernelsPausesForASnapshotAtItsNextTurn) {
  for (const bool blocking : {true, false}) {
    runtime::Event begun;
    runtime::Event asked;
    std::atomic<int> calls{0};
    Kernels kernels;
    kernels.add("step",
                [&] {
                  if (++calls < 3) return;
                  begun.set();
                  asked.wait_until(runtime::kNever);
                },
                {.blocking = blocking});
    const Scratch folder;
    Executor executor({.workers = 2});
    sluice::Run running =
        executor.start(program(forever(op("kernel", R"(type: "step")"))).with_kernels(kernels), {},
                       {.checkpoint = {folder.folder()}});
    begun.wait_until(runtime::kNever);
    running.save_and_stop();
    asked.set();
    EXPECT_TRUE(throws<Cancelled>([&] { running.wait(); }, {"is saved in"}));
    EXPECT_EQ(calls, 3);
  }
}

}  // namespace
}  // namespace sluice::text
