#include <unistd.h>

#include "executor/fixture.h"
#include "sluice/kernels.h"

namespace sluice::text {
namespace {

class DeadlockTest : public OnWorkers {};
INSTANTIATE_TEST_SUITE_P(Workers, DeadlockTest, testing::Values(1, 2, 4));

const std::string kTicker = block("ticker", forever(sleep("1")));

TEST_P(DeadlockTest, AJoinThatDrainsOneBranchFirstIsFoundBesideATicker) {
  const std::string fan_out =
      block("fan_out", param("left", kInts) + param("right", kInts) +
                           repeat("9", send("left", {"1"}) + send("right", {"1"})) + close("left"));
  EXPECT_TRUE(ends_with<Deadlock>(
      create("left", 2) + create("right", 2) + go("ticker") + go("spin") +
          go("fan_out", {"left", "right"}) + drain("left", {}, "") + drain("right", {}, ""),
      fan_out + kTicker + kSpin,
      {"\"main\" is waiting to receive from \"left\" (holding 0 of 2, created at test.pbtxt:2:1)",
       "\"fan_out\", started at test.pbtxt:6:1, is waiting to send on \"right\" (holding 2 of 2"}));
}

TEST_P(DeadlockTest, ABusyBlockThatWillNeverUseTheChannelAgainDoesNotHideIt) {
  EXPECT_TRUE(ends_with<Deadlock>(create("c") + go("once", {"c"}) + recv("c", {}) + recv("c", {}),
                                  block("once", param("c", kInts) + send("c", {"1"}) + forever("")),
                                  {"\"c\""}));
}

TEST_P(DeadlockTest, ABusyBlockDropsAllTheChannelsOfAWideSelectOnLeavingIt) {
  std::string others, cases;
  for (int i = 0; i < 700; ++i) {
    const std::string name = "other" + std::to_string(i);
    others += create(name);
    cases += "cases { recv {" + each("channel", {name}) + " } }\n";
  }
  const std::string select = op("select", cases + R"(cases { send { channel: "c" values: "1" } })");
  EXPECT_TRUE(ends_with<Deadlock>(create("c") + go("once", {"c"}) + recv("c", {}) + recv("c", {}),
                                  block("once", param("c", kInts) + others + select + forever("")),
                                  {"\"c\""}));
}

TEST_P(DeadlockTest, AStageThatIsAboutToFailIsReportedRatherThanItsWaitingConsumer) {
  const Program failing = program(
      create("c") + go("stage", {"c"}) + drain("c", {}, ""),
      block("stage", param("c", kInts) + sleep("50") + op("fail", R"(message: "bad record")")));
  // In virtual time, since the grace that a running block gets is limited.
  EXPECT_TRUE(
      throws<RunError>([&] { executor_.run(failing, {}, {.replay = "s0"}); }, {"bad record"}));
}

TEST_P(DeadlockTest, LikeBlocksShareOneLine) {
  EXPECT_TRUE(ends_with<Deadlock>(create("jobs") + scope(repeat("10000", go("wait", {"jobs"}))),
                                  kWait,
                                  {"each of 10000 blocks \"wait\"", "created as \"jobs\"",
                                   "waiting for the blocks of a scope"}));
}

TEST_P(DeadlockTest, AScopeWithOneStuckMemberNeverEnds) {
  EXPECT_TRUE(ends_with<Deadlock>(create("c") + scope(go("ticker") + go("wait", {"c"})),
                                  kWait + kTicker, {"\"wait\""}));
  EXPECT_TRUE(ends_with<Deadlock>(op("select", ""), "", {"no enabled case"}));
}

TEST_P(DeadlockTest, AChannelReachedOnlyThroughListsBuffersAndOtherWaitersIsNoAlarm) {
  const std::string list = "list { " + kInts + " }";
  const std::string boxes = "channel { elements { " + list + " } }";
  const std::string others =
      block("late", param("gate", kInts) + sleep("20") + close("gate")) +
      block("opener", param("gate", kInts) + param("box", boxes) + scope(go("wait", {"gate"})) +
                          recv("box", {"all"}) + let("c", "sequence_at", {"all", "0"}) +
                          send("c", {"7"}));
  EXPECT_EQ(run(result("x") + create("c") + create("gate") + create("box", 1, list) +
                    let("all", "sequence_construct", {"c"}) + send("box", {"all"}) +
                    go("opener", {"gate", "box"}) + go("late", {"gate"}) + recv("c", {"x"}),
                others + kWait),
            "x = 7");
}

TEST(StuckBlocksTest, ALeakIsWarnedOfOnceUnlessACancellingScopeWillCollectIt) {
  Executor executor({.workers = 2});
  const std::string others = kWait + block("collected", param("c", kInts) + recv("c", {}));
  testing::internal::CaptureStderr();
  Kernels kernels;
  kernels.add("is_quiet", [] { return ::lseek(STDERR_FILENO, 0, SEEK_CUR) == 0; });
  const std::string until_warned =
      set("quiet", "true") +
      op("while_loop", R"(cond: "quiet" )" + sleep("1") + let("quiet", "is_quiet", {}));
  // The sleeps after that give later searches the chance to warn again.
  executor.run(
      program(create("c") + go("wait", {"c"}) +
                  scope(go("collected", {"c"}) + until_warned + repeat("100", sleep("1")), true),
              others)
          .with_kernels(kernels));
  const std::string warnings = testing::internal::GetCapturedStderr();
  EXPECT_EQ(warnings.find("warning: 1 block can never go on"), 0) << warnings;
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 2) << warnings;
  EXPECT_EQ(warnings.find("collected"), std::string::npos);
}

}  // namespace
}  // namespace sluice::text
