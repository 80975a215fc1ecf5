// Exploring, statistics, traces and the picture of a live run.
#include <fstream>
#include <set>

#include "executor/fixture.h"
#include "executor/replay.h"
#include "sluice/channel.h"
#include "sluice/explore.h"
#include "support/scratch.h"

namespace sluice::text {
namespace {

const std::string kPut = block("put", param("c", kInts) + param("v") + send("c", {"v"}));

TEST(ExploreTest, FindsAnOrderThatChanceWouldNotAndReplaysIt) {
  // Fails only if "put" gets no turn at all during twenty of main's.
  const Program racy =
      program(create("c", 1) + create("busy", 20) + go("put", {"c", "1"}) +
                  repeat("20", send("busy", {"i"})) +
                  op("select", R"(cases { recv { channel: "c" } } cases { default {} )" +
                                   op("fail", R"(message: "too early")") + "}"),
              kPut);
  const Exploration found = explore(racy);
  ASSERT_TRUE(found.failure);
  EXPECT_TRUE(throws<RunError>([&] { std::rethrow_exception(found.failure); }, {"too early"}));
  EXPECT_NE(testing::PrintToString(found.events).find("#0 sends on \\\"busy\\\""),
            std::string::npos);
  Executor executor;
  for (int i = 0; i < 5; ++i) {
    EXPECT_THROW(executor.run(racy, {}, {.replay = found.failure_token}), RunError);
  }
  EXPECT_THROW(executor.run(racy, {}, {.replay = "s1x"}), InvalidInput);
}

TEST(ExploreTest, TellsResultsApartAndEachTokenGivesItsOwn) {
  const Program first = program(
      result("x") + create("c") + repeat("3", go("put", {"c", "i"})) + recv("c", {"x"}), kPut);
  const Exploration found = explore(first, {}, {.schedules = 100});
  EXPECT_FALSE(found.failure);
  ASSERT_EQ(found.outcomes.size(), 3);
  for (const auto& [token, results] : found.outcomes) {
    EXPECT_EQ(Executor().run(first, {}, {.replay = token})["x"].tensor(), results["x"].tensor());
  }
}

TEST(ExploreTest, AnHourIsVirtualAndAFarTimeoutNeverBeatsAReadyBlock) {
  const Program patient = program(
      result("late", "dtype: BOOL") + create("c") + go("put", {"c", "1"}) +
          op("select", R"(cases { recv { channel: "c" } } cases { timeout { ms: "60000" } )" +
                           op("fail", "") + "}") +
          sleep("3600000") + let("now", "now", {}) + let("late", "greater", {"now", "3600000"}),
      kPut);
  const Exploration found = explore(patient, {}, {.schedules = 200});
  EXPECT_FALSE(found.failure);
  ASSERT_EQ(found.outcomes.size(), 1);
  EXPECT_TRUE(found.outcomes[0].results["late"].item<bool>());
}

TEST(ExploreTest, AnEndlessRunAndAHostsChannelAreReported) {
  const Exploration found = explore(program(forever(sleep("1"))), {}, {.max_steps = 100});
  ASSERT_TRUE(found.failure);
  EXPECT_TRUE(throws<TimedOut>([&] { std::rethrow_exception(found.failure); }, {"100 steps"}));
  EXPECT_TRUE(throws<InvalidInput>(
      [] { explore(program(param("c", kInts)), {{"c", Channel({DType::kInt64})}}); }, {"\"c\""}));
}

// The source keeps what it sends, and the sink changes what it gets before the source goes on.
Program copying_pipeline() {
  const std::string head =
      param("c", "channel { elements { " + kFloats + " } }") + param("done", kInts);
  return program(create("c", 2, kFloats) + create("done") + go("sink", {"c", "done"}) +
                     let("x", "fill", {"1.0", "100"}) +
                     repeat("5", send("c", {"x"}, "is_copy: true") + recv("done", {})),
                 block("sink", head + drain("c", {"y"},
                                            let("y", "neg", {"y"}) + repeat("100000", "") +
                                                let("n", "size", {"y"}) + send("done", {"n"}))));
}

class ObserveTest : public OnWorkers {};
INSTANTIATE_TEST_SUITE_P(Workers, ObserveTest, testing::Values(1, 3));

TEST_P(ObserveTest, StatsCountMessagesBytesKernelsAndCopies) {
  const Stats stats = executor_.start(copying_pipeline(), {}, {.stats = true}).stats();
  ASSERT_EQ(stats.channels.size(), 2);
  EXPECT_EQ(stats.channels[0].name, "c");
  EXPECT_EQ(stats.channels[0].messages, 5);
  EXPECT_EQ(stats.channels[0].bytes, 2000);
  EXPECT_LE(stats.channels[0].mean_fill, 1);
  EXPECT_EQ(std::ranges::find(stats.kernels, "neg", &Stats::Kernel::name)->calls, 5);
  EXPECT_EQ(stats.copying_sends, 5);
  EXPECT_EQ(stats.real_copies, 5);
  EXPECT_THROW(executor_.start(copying_pipeline()).stats(), Error);
}

TEST_P(ObserveTest, TheBottleneckIsTheBlockThatOthersWaitFor) {
  // In virtual time, so that nothing depends on the machine.
  const Stats stats =
      executor_.start(copying_pipeline(), {}, {.stats = true, .replay = "s0"}).stats();
  EXPECT_EQ(stats.bottleneck, "sink");
  EXPECT_GT(stats.blocks[0].receiving, stats.elapsed / 2);
  const std::string table = to_string(stats);
  EXPECT_NE(table.substr(table.rfind('\n')).find("\"sink\""), std::string::npos);
}

TEST(BottleneckTest, AStageThatSleepsIsNamedRatherThanATicker) {
  const Program slow =
      program(create("a") + create("b") + go("ticker") + go("count", {"a", "9"}) +
                  go("slow", {"a", "b"}) + repeat("9", recv("b", {})),
              kCount + block("ticker", forever(sleep("7"))) +
                  block("slow", param("a", kInts) + param("b", kInts) +
                                    drain("a", {"v"}, sleep("500") + send("b", {"v"}))));
  EXPECT_EQ(Executor().start(slow, {}, {.stats = true, .replay = "s0"}).stats().bottleneck, "slow");
}

TEST(RecorderTest, OnlyTheLatestEventsAreKept) {
  Engine engine({.workers = 1}, true);
  RunState run(
      engine,
      engine.plans.get(program(create("c", 1) + repeat("8000", send("c", {"i"}) + recv("c", {})))),
      {}, {});
  run.recording().record_until_failure();
  simulate(run, {});
  EXPECT_EQ(run.recorder()->events().size(), 10'000);
  EXPECT_EQ(run.recorder()->events().back().kind, RunEvent::Kind::kEnd);
}

TEST_P(ObserveTest, ATraceHasAnArrowFromEachSendToItsReceive) {
  const Scratch scratch;
  executor_.run(copying_pipeline(), {}, {.trace = scratch / "trace.json"});
  std::ifstream file(scratch / "trace.json");
  std::multiset<std::string> starts;
  std::multiset<std::string> ends;
  for (std::string line; getline(file, line);) {
    const size_t id = line.find("\"id\":");
    if (id == std::string::npos) continue;
    (line.starts_with(R"({"ph":"s")") ? starts : ends).insert(line.substr(id, line.find('}') - id));
  }
  EXPECT_EQ(starts.size(), 10);
  EXPECT_EQ(starts, ends);
  EXPECT_THROW(executor_.run(program(""), {}, {.trace = scratch / "no/such.json"}), InvalidInput);
}

TEST_P(ObserveTest, ALiveRunCanBeDescribedAndGoesOn) {
  const Channel jobs({DType::kInt64});
  sluice::Run running = executor_.start(
      program(param("jobs", kInts) + go("spin") + recv("jobs", {}), kSpin), {{"jobs", jobs}});
  while (running.describe().find("waiting to receive from \"jobs\"") == std::string::npos) {
  }
  jobs.send({1});
  EXPECT_NO_THROW(running.wait());
  EXPECT_EQ(running.describe(), "no block is running");
}

TEST(CallbackTest, WhateverACallbackThrowsFailsTheRun) {
  const auto throw_int = [](std::string_view) { throw 7; };
  const Program showing = program(op("kernel", R"(type: "progress" args: "1")") + print({"1"}));
  Executor executor({.workers = 1});
  EXPECT_TRUE(throws<RunError>([&] { executor.run(showing, {}, {.on_progress = throw_int}); },
                               {"on_progress threw"}));
  EXPECT_TRUE(throws<RunError>([&] { executor.run(showing, {}, {.on_print = throw_int}); },
                               {"on_print threw"}));
}

}  // namespace
}  // namespace sluice::text
