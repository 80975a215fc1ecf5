// Links and collectives as rank 0 of 1. tests/mpi has them on several ranks.
#include "executor/fixture.h"
#include "sluice/inspect.h"
#include "support/outcome.h"
#include "support/resume.h"

namespace sluice::text {
namespace {

class OwnRankTest : public OnWorkers {};
INSTANTIATE_TEST_SUITE_P(Workers, OwnRankTest, testing::Values(1, 2));

std::string link_end(const std::string& out, const std::string& peer,
                     const std::string& element = kInt) {
  return op("link_open",
            each("out", {out}) + " name: 'x' " + peer + " elements { " + element + " }");
}

// Opens three sending ends before the first receiving one, and holds tensors across a collective.
Program epochs_over_a_link() {
  return program(
      result("all", "dtype: INT64 shape: -1") + let("me", "rank", {}) +
      let("count", "rank_count", {}) +
      repeat("3", link_end("out", "to: 'me'") + send("out", {"i"}) + close("out")) +
      let("all", "fill", {"count", "2"}) +
      repeat("3", link_end("in", "from: '0'") + drain("in", {"x"}, print({"x"})) +
                      op("all_reduce", "name: 'sum' values: ['all', 'i'] out: ['all', 'y']")) +
      op("barrier", "name: 'end'"));
}

TEST_P(OwnRankTest, OpeningsPairInOrder) {
  EXPECT_EQ(run(epochs_over_a_link()), "0; 1; 2; all = [1, 1]");
}

TEST(OwnRank, ResumesFromEveryStep) {
  EXPECT_GT(expect_same_when_resumed_from_every_step(epochs_over_a_link()), 10);
}

TEST_P(OwnRankTest, WaitingForAnEndIsADeadlockOnlyIfNoBlockCanOpenIt) {
  const std::string waits =
      result("x") + link_end("in", "from: '0'") + go("other") + recv("in", {"x"});
  EXPECT_TRUE(ends_with<Deadlock>(waits, block("other", ""), {"to receive from \"in\""}));
  const Program late = program(
      waits, block("other", sleep("60000") + link_end("out", "to: '0'") + send("out", {"7"})));
  EXPECT_EQ(executor_.run(late, {}, {.replay = "s0"})["x"].item<int64_t>(), 7);
}

TEST(OwnRank, ViewsShowLinksAndCollectives) {
  const std::string shown = to_pseudocode(epochs_over_a_link());
  EXPECT_TRUE(says(shown, "out = link(\"x\", to: me, channel<INT64>)"));
  EXPECT_TRUE(says(shown, "all, y = all_reduce(\"sum\", all, i, reduction: SUM)"));
  const std::string graph = to_dot(epochs_over_a_link());
  EXPECT_TRUE(says(graph, "c0 [label=\"link x, capacity 4"));
  EXPECT_TRUE(says(graph, "c0 -> b0"));
}

TEST(OwnRank, VerifierRefusesWhatNoNumberOfRanksCouldRun) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {link_end("a", "to: '1'", kInts), "a channel handle cannot cross a link"},
      {link_end("a", "to: '1'", "list { " + kInts + " }"), "a channel handle cannot cross a link"},
      {link_end("a", "to: '1'", "resource: 'csv_reader'"), "a resource cannot cross a link"},
      {link_end("a", "to: '1'") + link_end("b", "from: '0'", kFloats),
       "but channel<INT64> at test.pbtxt:2:1"},
      {link_end("a", "to: '1'") + link_end("b", "from: '0' capacity: 2"),
       "its capacity is 2 here, but 4"},
      {link_end("a", "to: '1' capacity: 0"), "a link is always buffered"},
      {link_end("a", ""), "neither `to` nor `from`"},
      {link_end("a", "to: '-1'"), "the rank -1 is negative"},
      {op("barrier", ""), "has no name"},
      {op("barrier", "name: 'x' values: '1' out: 'y'"), "takes no values"},
      {op("all_reduce", "name: 'x' values: 'true' out: 'y'"), "a tensor of numbers"},
      {op("all_gather", "name: 'x' values: '1'"), "`out` names 0"},
      {op("all_gather", "name: 'x' values: '1' out: 'y' root: '1'"), "only a broadcast has a root"},
      {create("c") + op("broadcast", "name: 'x' values: 'c' out: 'y'"), "but a tensor is needed"},
  };
  for (const auto& [main, cause] : cases) {
    EXPECT_TRUE(says(outcome_of<InvalidProgram>([&text = main] { program(text).check(); }), cause));
  }
}

}  // namespace
}  // namespace sluice::text
