#include <gmock/gmock.h>

#include "executor/fixture.h"
#include "sluice/explore.h"
#include "sluice/inspect.h"
#include "support/outcome.h"
#include "support/resume.h"

namespace sluice::text {
namespace {

class ContainedFailureTest : public OnWorkers {};
INSTANTIATE_TEST_SUITE_P(Workers, ContainedFailureTest, testing::Values(1, 2, 4));

const std::string kOutcome = result("ok", "dtype: BOOL") + result("why", "dtype: STRING");
const std::string kDie = block("die", fail_with("died"));
const std::string kIntList = "list { dtype: INT64 }";

TEST_P(ContainedFailureTest, AScopeThatEndsWellIsOkAndHasNoError) {
  EXPECT_EQ(run(kOutcome + contain(print({"1"}))), "1; ok = true; why = ");
}

TEST_P(ContainedFailureTest, ItsOwnFailureSkipsTheRestAndGivesTheCauseWithItsValues) {
  EXPECT_EQ(
      run(kOutcome + let("x", "fill", {"0.5", "2"}) +
          contain(print({"1"}) + fail_with("bad:", {"7", "x"}) + print({"2"})) + print({"3"})),
      "1; 3; ok = false; why = bad: 7 [0.5, 0.5]");
  EXPECT_TRUE(ends_with<RunError>(fail_with("bad:", {"7"}), "", {"bad: 7"}));
}

TEST_P(ContainedFailureTest, AFailedGrandchildStopsTheOwnerWhereverItIs) {
  const std::string others = kDie + kSpin + kWait + block("parent", scope(go("die") + go("spin"))) +
                             block("deep", param("c", kInts) + scope(go("spin") + recv("c", {})));
  for (const std::string& busy : {forever(""), recv("c", {}), sleep("1e9"), std::string(),
                                  call("deep", {"c"}), op("select", "")}) {
    EXPECT_EQ(
        run(kOutcome + create("c") + contain(go("wait", {"c"}) + go("parent") + busy), others),
        "ok = false; why = died")
        << busy;
  }
}

TEST_P(ContainedFailureTest, OnlyTheNearestScopeFailsAndItsOwnersOtherBlocksGoOn) {
  EXPECT_EQ(run(kOutcome + create("c") +
                    contain(go("count", {"c", "3"}) + contain(go("die") + forever("")) +
                            print({"ok"}) + repeat("3", recv("c", {"v"}) + print({"v"}))),
                kDie + kCount),
            "false; 0; 1; 2; ok = true; why = ");
}

TEST_P(ContainedFailureTest, AFailureCanBePassedOn) {
  EXPECT_EQ(run(kOutcome + contain(contain(go("die")) + fail_with("again:", {"why"})), kDie),
            "ok = false; why = again: died");
}

TEST_P(ContainedFailureTest, VariablesKeepTheLastValuesThatTheyWereGiven) {
  const std::string body = let("n", "add", {"n", "1"}) + let("x", "mul", {"x", "2"}) +
                           let("l", "sequence_insert", {"l", "n"}) +
                           let("left", "sub", {"3", "n"}) + let("n", "add", {"n", "10"}) +
                           let("q", "div", {"1", "left"}) + let("n", "sub", {"n", "10"}) +
                           let("x", "add", {"x", "1"});
  EXPECT_EQ(
      run(result("n") + result("x", kFloats) + result("l", kIntList) + set("n", "0") +
          let("x", "fill", {"1.0", "2"}) + let("l", "sequence_empty", {}) + contain(forever(body))),
      "n = 13; x = [14, 14]; l = [1, 2, 3]");
}

TEST_P(ContainedFailureTest, AnUpdateThatFailsLeavesItsVariableWhole) {
  const std::string start =
      result("l", kIntList) + result("t", "dtype: INT64 shape: -1") +
      let("l", "sequence_construct", {"1", "2"}) + let("t", "fill", {"0", "3"}) +
      op("constant", R"(out: "at" value { dtype: INT64 shape: 2 ints: [0, 9] })");
  for (const std::string& update :
       {let("l", "sequence_insert", {"l", "5", "9"}), let("l", "sequence_erase", {"l", "9"}),
        let("t", "scatter_slices", {"t", "at", "at"}), let("t", "div", {"t", "t"})}) {
    EXPECT_EQ(run(start + contain(update) + print({"ok"})), "false; l = [1, 2]; t = [0, 0, 0]")
        << update;
  }
}

// With room for only one copy of it, a copy for each update would fail.
TEST(ContainedUpdatesTest, AreInPlaceThoughTheOldValueMayBeWanted) {
  Executor executor({.workers = 1, .memory_limit = 12 << 20});
  const Program updates =
      program(result("sum") + result("ok", "dtype: BOOL") + let("t", "fill", {"0", "1000000"}) +
              contain(repeat("100", let("t", "scatter_slices", {"t", "i", "i"}))) +
              let("sum", "reduce_sum", {"t"}));
  const Results results = executor.run(updates);
  EXPECT_TRUE(results["ok"].item<bool>());
  EXPECT_EQ(results["sum"].item<int64_t>(), 4950);
}

TEST_P(ContainedFailureTest, AJumpOutSetsOkUnlessABlockFailsWhileItWaits) {
  EXPECT_EQ(run(kOutcome + set("ok", "false") + forever(contain(jump("BREAK")) + print({"0"}))),
            "ok = true; why = ");
  EXPECT_EQ(run(repeat("2", contain(go("die") + jump("CONTINUE")) + print({"i", "ok"})), kDie),
            "0 false; 1 false");
}

TEST_P(ContainedFailureTest, CancellationIsNotContainedEvenWhenItMeetsAFailure) {
  const std::string restless = block("restless", forever(contain(go("die") + forever(""))));
  EXPECT_EQ(run(repeat("300", scope(go("restless") + go("restless") + sleep("0.01"), true)) +
                    print({"1"}),
                kDie + restless),
            "1");
}

TEST_P(ContainedFailureTest, ManyBlocksThatFailAtOnceInNestedScopesLoseNoFailure) {
  const std::string round = contain(go("die") + contain(repeat("4", go("die"))) + forever("")) +
                            if_else("ok", fail_with("lost"));
  EXPECT_EQ(run(repeat("500", round) + print({"1"}), kDie), "1");
}

TEST_P(ContainedFailureTest, WaitingForWhatTheFailedBlocksWouldHaveSentIsReportedWithTheirFailure) {
  const std::string producer =
      block("producer",
            param("c", kInts) + set("z", "0") + let("q", "div", {"1", "z"}) + send("c", {"q"}));
  EXPECT_TRUE(
      ends_with<Deadlock>(create("c") + contain(go("producer", {"c"})) + recv("c", {}), producer,
                          {"waiting to receive from \"c\"", "a scope contained this failure",
                           "in block \"producer\"", "division by zero"}));
}

TEST_P(ContainedFailureTest, AnOwnerThatAFailureMayYetWakeIsNotDeadlocked) {
  const Program late = program(kOutcome + create("c") + contain(go("late") + recv("c", {})),
                               block("late", sleep("5000") + fail_with("late")));
  EXPECT_FALSE(explore(late, {}, {.schedules = 20, .leaks = true}).failure);
  EXPECT_TRUE(ends_with<Deadlock>(create("c") + contain(go("wait", {"c"}) + recv("c", {})), kWait,
                                  {"can never end"}));
}

TEST(ContainedMemoryTest, OnlyAScopeThatNamesTheErrorContainsTheLimit) {
  Executor executor({.workers = 1, .memory_limit = 1 << 20, .log_level = LogLevel::kOff});
  const std::string greedy =
      op("scope", "ok: \"inner\" " + let("x", "fill", {"1", "n"}) + print({"x"}));
  const std::string start = set("n", "1000000") + sleep("0");
  EXPECT_TRUE(throws<RunError>([&] { executor.run(program(start + greedy)); }, {"out of memory"}));
  EXPECT_TRUE(says(to_string(executor.run(program(kOutcome + start + contain(greedy)))["why"]),
                   "out of memory"));
}

TEST(ContainedLogTest, EachIsLoggedWithItsPlaceAndCounted) {
  std::vector<std::string> logged;
  Executor executor({.workers = 1, .on_log = [&](LogLevel level, std::string_view text) {
                       EXPECT_EQ(level, LogLevel::kWarning);
                       logged.emplace_back(text);
                     }});
  sluice::Run run =
      executor.start(program(repeat("2", contain(go("die"))), kDie), {}, {.stats = true});
  EXPECT_EQ(run.stats().contained_failures, 2);
  EXPECT_THAT(logged, testing::AllOf(testing::SizeIs(2),
                                     testing::Each(testing::MatchesRegex(
                                         "test.pbtxt:[0-9:]+ warning: in block \"die\": died"))));
}

TEST(ContainedVerifierTest, KnowsWhatMayBeUnassignedOrMovedAfterwards) {
  const auto refuses = [](const std::string& main, Names parts) {
    return throws<InvalidProgram>([&] { program(main).check(); }, parts);
  };
  EXPECT_TRUE(refuses(contain(set("y", "1")) + print({"y"}),
                      {"\"y\" is not assigned on every path", "assign it ahead of the scope"}));
  const std::string resend = create("c", 2) + set("x", "1");
  EXPECT_TRUE(refuses(resend + contain(send("c", {"x"}) + set("x", "2")) + print({"x"}),
                      {"\"x\" is used after it was moved"}));
  EXPECT_NO_THROW(
      program(resend + contain(send("c", {"x"})) + set("x", "2") + print({"x"})).check());
  EXPECT_TRUE(refuses(contain(print({"ok"})), {"\"ok\""}));
  EXPECT_TRUE(refuses(op("scope", "error: \"why\""), {"needs `ok` too"}));
  EXPECT_TRUE(refuses(set("ok", "1") + contain(""), {"cannot be assigned BOOL"}));
  EXPECT_TRUE(refuses(fail_with("", {"nothing"}), {"\"nothing\" is not a param"}));
}

TEST(ContainedViewsTest, ShowPrintsBothOutputsAndTheValuesOfAFailure) {
  EXPECT_TRUE(says(to_pseudocode(program(contain(fail_with("bad", {"1"})))),
                   "  ok, why = scope {\n    fail(\"bad\", 1)\n  }\n"));
}

TEST(ContainedSnapshotTest, ARunResumesFromEveryStepAndStillContains) {
  const std::string job = block(
      "job", param("c", kInts) + param("n") + send("c", {"n"}, "is_copy: true") + recv("c", {}) +
                 let("odd", "mod", {"n", "2"}) + let("q", "div", {"6", "odd"}) + send("c", {"q"}));
  const std::string attempt =
      block("attempt", param("l", kIntList) + param("n") + result("l", kIntList) + create("c") +
                           contain(go("job", {"c", "n"}) + recv("c", {"v"}) +
                                   let("l", "sequence_insert", {"l", "v"}) + send("c", {"0"}) +
                                   recv("c", {"v"}) + let("l", "sequence_insert", {"l", "v"})) +
                           print({"ok", "why"}));
  const Program jobs =
      program(result("l", kIntList) + let("l", "sequence_empty", {}) +
                  contain(repeat("3", call("attempt", {"l", "i"}, {"l"})) + fail_with("end")),
              job + attempt);
  EXPECT_GT(expect_same_when_resumed_from_every_step(jobs), 30);
}

}  // namespace
}  // namespace sluice::text
