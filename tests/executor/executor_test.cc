#include <future>
#include <latch>
#include <thread>

#include "executor/fixture.h"
#include "sluice/channel.h"
#include "sluice/kernels.h"

namespace sluice::text {
namespace {

class ExecutorTest : public OnWorkers {};
INSTANTIATE_TEST_SUITE_P(Workers, ExecutorTest, testing::Values(1, 2, 4));

Program summing() {
  return program(param("n") + result("sum") + create("c") + go("count", {"c", "n"}) +
                     set("sum", "0") +
                     repeat("n", recv("c", {"v"}) + let("sum", "add", {"sum", "v"})),
                 kCount);
}

TEST(ExecutorsTest, TwoWithDifferentOptionsRunAtOnceAndOneAfterTheOther) {
  for (int round = 0; round < 2; ++round) {
    Executor one({.workers = 1, .cached_plans = 0});
    Executor three({.workers = 3});
    const auto sums = [](Executor& executor) {
      for (int i = 0; i < 5; ++i) {
        EXPECT_EQ(executor.run(summing(), {{"n", 2000}})["sum"].item<int64_t>(), 1999000);
      }
    };
    std::jthread other(sums, std::ref(one));
    sums(three);
    other.join();
    EXPECT_EQ(std::pair(one.workers(), one.compilations()), std::pair(1, int64_t{5}));
    EXPECT_EQ(std::pair(three.workers(), three.compilations()), std::pair(3, int64_t{1}));
  }
}

TEST(ExecutorsTest, ARunAndItsResultsOutliveTheExecutor) {
  sluice::Run running = Executor().start(
      program(result("x", kFloats) + sleep("1") + let("x", "fill", {"3.0", "5000"})));
  const Results results = running.wait();
  running = Executor().start(program(""));
  EXPECT_EQ(results["x"].tensor().values<float>()[4999], 3);
}

TEST(ExecutorsTest, PlansAreCachedByContentAndTheLeastRecentlyUsedGoes) {
  Executor executor({.workers = 1, .cached_plans = 2});
  const auto compilations_after = [&](const std::string& value, int64_t size) {
    executor.run(program(param("x", kFloats) + set("y", value)),
                 {{"x", Tensor::zeros(DType::kFloat32, {size})}});
    return executor.compilations();
  };
  EXPECT_EQ(compilations_after("1", 1), 1);
  EXPECT_EQ(compilations_after("2", 1), 2);
  EXPECT_EQ(compilations_after("1", 7), 2);
  EXPECT_EQ(compilations_after("3", 1), 3);
  EXPECT_EQ(compilations_after("1", 0), 3);
  EXPECT_EQ(compilations_after("2", 1), 4);
}

TEST(ExecutorsTest, BadOptionsAndFeedsAreRefusedBeforeAnythingRuns) {
  EXPECT_THROW(Executor({.workers = -1}), InvalidInput);
  Executor executor({.workers = 1});
  const auto refused = [&](Feeds feeds, Names parts, const std::string& entry = "main") {
    return throws<InvalidInput>([&] { executor.run(summing(), feeds, {.entry = entry}); }, parts);
  };
  EXPECT_TRUE(refused({}, {"needs a feed for \"n\""}));
  EXPECT_TRUE(refused({{"m", 1}}, {"no param \"m\"", "\"n\"?"}));
  EXPECT_TRUE(refused({{"n", 0.5}}, {"\"n\" must be INT64", "0.5"}));
  EXPECT_TRUE(refused({{"n", Tensor({1}, {1})}}, {"its shape is [1]"}));
  EXPECT_TRUE(refused({}, {"no block \"cuont\"", "\"count\"?"}, "cuont"));
  EXPECT_TRUE(refused({{"n", 1}, {"c", Channel({DType::kBool})}}, {"channel<BOOL>"}, "count"));
}

TEST_P(ExecutorTest, ManyThreadsRunProgramsAtOnce) {
  const Program sums = summing();
  std::vector<std::jthread> threads;
  for (int64_t n = 1; n <= 4; ++n) {
    threads.emplace_back([&, n] {
      for (int i = 0; i < 50; ++i) {
        EXPECT_EQ(executor_.run(sums, {{"n", n}})["sum"].item<int64_t>(), n * (n - 1) / 2);
      }
    });
  }
}

TEST_P(ExecutorTest, EveryEndingReleasesWhatBlocksAndChannelsHeld) {
  const std::string holder = block("holder", param("x", kFloats) + create("c", 1, kFloats) +
                                                 scope(call("offer", {"c", "x"}) + print({"x"})));
  const std::string offer =
      block("offer", param("c", "channel { elements { " + kFloats + " } }") + param("x", kFloats) +
                         forever(send("c", {"x"}, "is_copy: true")));
  const std::vector<std::string> endings{"", op("fail", ""), op("select", ""), forever("")};
  for (size_t ending = 0; ending < endings.size(); ++ending) {
    const float data = 1;
    std::atomic<int> releases{0};
    Feeds feeds{{"x", Tensor::borrow(DType::kFloat32, {1}, &data, [&] { ++releases; })}};
    sluice::Run running =
        executor_.start(program(param("x", kFloats) + repeat("20", go("holder", {"x"})) +
                                    sleep("1") + endings[ending],
                                holder + offer),
                        std::move(feeds));
    if (ending == 3) running.cancel();
    EXPECT_EQ(static_cast<bool>(throws<Error>([&] { running.wait(); }, {})), ending > 0);
    EXPECT_EQ(releases, 1) << ending;
  }
}

TEST_P(ExecutorTest, ATimeoutSaysWhereEachBlockWas) {
  const Program slow =
      program(create("jobs") + go("spin") + go("wait", {"jobs"}) + sleep("1e9") + close("jobs"),
              kSpin + kWait);
  EXPECT_TRUE(throws<TimedOut>([&] { executor_.run(slow, {}, {.timeout = Seconds(0.01)}); },
                               {"timed out after 0.01 s", "\"main\"", "\"spin\"", "\"wait\""}));
}

TEST_P(ExecutorTest, TheHostServesAWaitingBlockAndIsNeverADeadlock) {
  const Channel requests({DType::kInt64, Type::channel({DType::kInt64})});
  const Channel reply({DType::kInt64});
  sluice::Run running = executor_.start(
      program(param("requests", "channel { elements { dtype: INT64 } elements { " + kInts + "} }") +
              drain("requests", {"x", "reply"}, let("x", "neg", {"x"}) + send("reply", {"x"}))),
      {{"requests", requests}});
  for (int i = 0; i < 3; ++i) {
    // Long enough for the workers to sleep, and for the run to search for a deadlock.
    EXPECT_FALSE(running.wait_for(Seconds(0.01)));
    EXPECT_EQ(requests.send({i, reply}), Channel::Status::kOk);
    EXPECT_EQ(reply.recv().values.at(0).item<int64_t>(), -i);
  }
  requests.close();
  EXPECT_NO_THROW(running.wait());
}

TEST_P(ExecutorTest, AChannelThatTheHostLetGoIsADeadlockAndAFailedRunClosesTheRest) {
  const Channel out({DType::kInt64});
  sluice::Run running = executor_.start(
      program(param("in", kInts) + param("out", kInts) + recv("in", {"v"}) + send("out", {"v"})),
      {{"in", Channel({DType::kInt64})}, {"out", out}});
  EXPECT_EQ(out.recv().status, Channel::Status::kClosed);
  EXPECT_THROW(running.wait(), Deadlock);
}

TEST_P(ExecutorTest, BlockingKernelsOverlapUpToTheirLimitAndStallNoWorker) {
  std::latch together(3);
  std::atomic<int> inside{0};
  std::atomic<int> calls{0};
  Kernels kernels;
  kernels.add("meet",
              [&](int64_t x) {
                EXPECT_LE(++inside, 3);
                if (++calls <= 3) together.arrive_and_wait();
                --inside;
                return x;
              },
              {.blocking = true});
  Executor executor({.workers = GetParam(), .blocking_threads = 3});
  executor.run(program(scope(repeat("200", go("caller"))), block("caller", let("x", "meet", {"1"})))
                   .with_kernels(kernels));
  EXPECT_EQ(calls, 200);
}

}  // namespace
}  // namespace sluice::text
