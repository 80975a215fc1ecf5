// Selects over lists, the kernels that look at channels, and tickers.
#include <gmock/gmock.h>

#include "executor/fixture.h"
#include "sluice/explore.h"
#include "sluice/inspect.h"
#include "support/outcome.h"
#include "support/resume.h"

namespace sluice::text {
namespace {

class ListSelectTest : public OnWorkers {};
INSTANTIATE_TEST_SUITE_P(Workers, ListSelectTest, testing::Values(1, 2, 4));

std::string list_of_channels(int count, int capacity, const std::string& with_each = "") {
  return let("all", "sequence_empty", {}) +
         repeat(std::to_string(count),
                create("c", capacity) + with_each + let("all", "sequence_insert", {"all", "c"}));
}
std::string recv_any(const std::string& ops, const std::string& ok = R"(ok: "open")") {
  return R"(cases { recv_any { channels: "all" index: "at" out: "v" )" + ok + " } " + ops + "}";
}
std::string ticker(const std::string& ms) {
  return op("ticker", R"(out: "ticks")" + each("ms", {ms}));
}

// Each member sends 0 to n - 1 and leaves.
Program hub(int members, int n) {
  const std::string member =
      block("member", param("c", kInts) + call("count", {"c", std::to_string(n)}) + close("c"));
  return program(
      result("sum") + set("sum", "0") + list_of_channels(members, 0, go("member", {"c"})) +
          forever(let("left", "sequence_length", {"all"}) + let("done", "equal", {"left", "0"}) +
                  if_else("done", jump("BREAK")) +
                  op("select", recv_any(if_else("open", let("sum", "add", {"sum", "v"}),
                                                let("all", "sequence_erase", {"all", "at"}))))),
      member + kCount);
}

TEST_P(ListSelectTest, AHubGetsEveryMessageOfMembersThatLeave) {
  EXPECT_EQ(run(hub(50, 20)), "sum = 9500");
}

TEST_P(ListSelectTest, SendingGoesToOneMemberWithRoomAndSaysWhich) {
  const std::string send_any =
      R"(prioritized: true cases { send_any { channels: "all" index: "at" values: "i" } )" +
      print({"at"}) + "} cases { default {} " + print({"-1"}) + "}";
  EXPECT_EQ(run(list_of_channels(2, 2) + repeat("5", op("select", send_any)) +
                let("second", "sequence_at", {"all", "1"}) + recv("second", {"v"}) + print({"v"})),
            "0; 0; 1; 1; -1; 2");
}

TEST_P(ListSelectTest, EachReadyMemberIsAsLikelyAsAnyOtherCase) {
  const std::string tally = let("tally", "scatter_slices", {"tally", "at", "1"},
                                R"( attrs { key: "reduction" value { strings: "add" } })");
  const Results results = executor_.run(
      program(result("tally", "dtype: INT64 shape: -1") + let("tally", "fill", {"0", "4"}) +
              list_of_channels(3, 0, close("c")) + create("lone") + close("lone") +
              repeat("8000", op("select", R"(cases { recv { channel: "lone" } )" + set("at", "3") +
                                              "}" + recv_any("")) +
                                 tally)));
  EXPECT_THAT(results["tally"].tensor().values<int64_t>(),
              testing::Each(testing::AllOf(testing::Gt(1600), testing::Lt(2400))));
}

TEST_P(ListSelectTest, AnEmptyListHasNoCaseAndAChannelMayBeListedTwice) {
  const std::string select =
      op("select", recv_any(print({"v"})) + "cases { default {} " + print({"-1"}) + "}");
  EXPECT_EQ(run(list_of_channels(0, 0) + select), "-1");
  EXPECT_EQ(run(create("c", 1) + let("all", "sequence_construct", {"c", "c"}) + send("c", {"4"}) +
                select + select),
            "4; -1");
}

TEST_P(ListSelectTest, TheListItselfMayBeSentAwayByAnotherCase) {
  const std::string lists = "list { " + kInts + " }";
  EXPECT_EQ(
      run(create("out", 0, lists) + go("take", {"out"}) +
              repeat("200",
                     create("c") + let("all", "sequence_construct", {"c"}) +
                         op("select",
                            recv_any("") + R"(cases { send { channel: "out" values: "all" } })")) +
              print({"1"}),
          block("take",
                param("out", "channel { elements { " + lists + " } }") + drain("out", {}, ""))),
      "1");
}

TEST_P(ListSelectTest, FailuresAndReportsNameTheMember) {
  EXPECT_TRUE(ends_with<RunError>(list_of_channels(3, 0) + let("c", "sequence_at", {"all", "2"}) +
                                      close("c") + op("select", recv_any("", "")),
                                  "", {"cannot receive from channel \"all[2]\": it is closed"}));
  EXPECT_TRUE(ends_with<Deadlock>(list_of_channels(1000, 0) + op("select", recv_any("")), "",
                                  {"to receive from \"all[2]\"", "on 997 more"}));
  EXPECT_TRUE(ends_with<InvalidProgram>(create("all") + op("select", recv_any("")), "",
                                        {"\"all\" is channel<INT64>, not a list of channels"}));
}

TEST_P(ListSelectTest, KernelsGiveLengthCapacityAndEquality) {
  const std::string look = let("n", "channel_length", {"a"}) +
                           let("room", "channel_capacity", {"a"}) +
                           let("same", "channel_equal", {"a", "b"}) + print({"n", "room", "same"});
  EXPECT_EQ(run(create("a", 3) + create("b", 3) +
                repeat("2", look + send("a", {"1"}) + set("b", "a")) + look),
            "0 3 false; 1 3 true; 2 3 true");
  EXPECT_TRUE(
      ends_with<InvalidProgram>(let("n", "channel_length", {"1"}), "", {"is not a channel"}));
}

TEST(ListViewsTest, ShowAndGraphHaveListsAndTickers) {
  EXPECT_TRUE(says(to_pseudocode(hub(1, 1)), "case v, open = <-all[any at]:"));
  EXPECT_TRUE(says(to_dot(hub(1, 1)), "c0 -> b0;"));
  const Program ticking = program(ticker("5") + recv("ticks", {}));
  EXPECT_TRUE(says(to_pseudocode(ticking), "ticks = ticker(5 ms)"));
  EXPECT_TRUE(says(to_dot(ticking), "ticks, a ticker"));
}

TEST(ListSnapshotTest, AHubResumesFromEveryStep) {
  EXPECT_GT(expect_same_when_resumed_from_every_step(hub(3, 2)), 20);
}

// In virtual time.
std::string ticks_and_times(const std::string& turn, int count) {
  std::string text;
  Executor().run(
      program(ticker("100") +
              repeat(std::to_string(count),
                     recv("ticks", {"k"}) + let("t", "now", {}) + let("t", "div", {"t", "50"}) +
                         let("t", "floor", {"t"}) + print({"k", "t"}) + turn)),
      {},
      {.on_print = [&](std::string_view line) { text += std::string(line) + ";"; },
       .replay = "s0"});
  return text;
}

TEST(TickerTest, DoesNotDriftWithTheWorkBetweenTicks) {
  EXPECT_THAT(ticks_and_times(sleep("30"), 1000), testing::EndsWith(";999 1998;1000 2000;"));
}

TEST(TickerTest, DropsTheTicksThatASlowReceiverMisses) {
  EXPECT_EQ(ticks_and_times(sleep("355"), 3), "1 2;2 9;5 16;");
}

TEST_P(ListSelectTest, ATickerHoldsUpNoScopeAndStopsWhenClosed) {
  EXPECT_EQ(run(scope(ticker("1e9")) + ticker("0.1") + recv("ticks", {}) + close("ticks") +
                drain("ticks", {}, "") + print({"1"})),
            "1");
  EXPECT_TRUE(ends_with<InvalidProgram>(ticker("0"), "", {"must be above 0 ms"}));
  EXPECT_TRUE(
      ends_with<RunError>(set("ms", "-1") + ticker("ms"), "", {"ticker \"ticks\"", "above 0 ms"}));
}

TEST(TickerTest, IsNoLeakAndHidesNoDeadlock) {
  EXPECT_FALSE(
      explore(program(ticker("1000") + recv("ticks", {})), {}, {.schedules = 10, .leaks = true})
          .failure);
  EXPECT_TRUE(throws<Deadlock>(
      [] {
        Executor().run(program(ticker("1") + create("c") + recv("c", {}) + recv("ticks", {})));
      },
      {"can never end"}));
}

TEST(TickerTest, KeepsItsCountAndItsPhaseAcrossSnapshots) {
  const Program ticking =
      program(ticker("100") + repeat("4", recv("ticks", {"k"}) + let("t", "now", {}) +
                                              let("t", "div", {"t", "100"}) +
                                              let("t", "floor", {"t"}) + print({"k", "t"})));
  int stops = 0;
  for (int64_t step = 0; step < 60; step += 3) {
    Resumed resumed(ticking);
    if (resumed.stop_after(step, 0)) stops += resumed.stop_after(INT64_MAX, 2) ? 0 : 1;
    EXPECT_EQ(resumed.output, "1 1\n2 2\n3 3\n4 4\n") << step;
  }
  EXPECT_GT(stops, 10);
}

}  // namespace
}  // namespace sluice::text
