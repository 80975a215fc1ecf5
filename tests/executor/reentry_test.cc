// Kernels and callbacks that call sluice, or use Boost.Fiber as it does.
#include <boost/fiber/all.hpp>

#include <future>
#include <latch>

#include "base/limits.h"
#include "executor/fixture.h"
#include "sluice/channel.h"
#include "sluice/kernels.h"
#include "support/outcome.h"

namespace sluice::text {
namespace {

class ReentryTest : public OnWorkers {
 protected:
  // A program that calls `function` from this many blocks at once.
  static Program calling(std::function<void()> function, int blocks = 1, bool blocking = false) {
    Kernels kernels;
    kernels.add("call", std::move(function), {.blocking = blocking});
    const std::string each = repeat(std::to_string(blocks), go("caller", {}));
    return program(scope(each), block("caller", "ops { kernel { type: \"call\" } }"))
        .with_kernels(kernels);
  }

  const Program seven_ = program(result("x") + let("x", "assign", {"7"}));
  const Program printing_ = program(print({"1"}) + forever(""));
};

TEST_P(ReentryTest, EveryWorkerMayRunAProgramFromAKernelAtOnce) {
  std::latch all_inside(GetParam());
  std::atomic<int64_t> sum = 0;
  const auto nested = [&] {
    all_inside.arrive_and_wait();
    sum += executor_.run(seven_)["x"].item<int64_t>();
  };
  executor_.run(calling(nested, GetParam()));
  EXPECT_EQ(sum, 7 * GetParam());
}

TEST_P(ReentryTest, TheOnlyBlockingThreadMayRunAProgramThatNeedsOne) {
  Executor executor({.workers = GetParam(), .blocking_threads = 1});
  bool called = false;
  const Program inner = calling([&] { called = true; }, 1, true);
  executor.run(calling([&] { executor.run(inner); }, 1, true));
  EXPECT_TRUE(called);
}

TEST_P(ReentryTest, ACallbackMayRunAProgramWhileOtherBlocksWantToPrint) {
  int64_t sum = 0;
  const auto nested = [&](std::string_view) { sum += executor_.run(seven_)["x"].item<int64_t>(); };
  executor_.run(program(scope(repeat("8", go("say", {}))), block("say", print({"1"}))), {},
                {.on_print = nested});
  EXPECT_EQ(sum, 56);
}

TEST_P(ReentryTest, EndlessNestingFailsAtTheLimit) {
  int depth = 0;
  std::optional<Program> again;
  again = calling([&] {
    ++depth;
    executor_.run(*again);
  });
  EXPECT_TRUE(says(outcome_of<RunError>([&] { executor_.run(*again); }), "nest at most 16 deep"));
  EXPECT_EQ(depth, limits::kRunNesting);
}

TEST_P(ReentryTest, EveryWorkerMayDescribeItsOwnRunAtOnce) {
  std::latch started(1), all_inside(GetParam());
  std::optional<sluice::Run> own;
  const auto describe = [&] {
    started.wait();
    all_inside.arrive_and_wait();
    EXPECT_TRUE(says(own->describe(), "running kernel \"call\""));
  };
  own = executor_.start(calling(describe, GetParam()));
  started.count_down();
  own->wait();
}

TEST_P(ReentryTest, TheHostMayDescribeARunWhoseKernelsHoldEveryWorker) {
  std::latch all_inside(GetParam()), described(1);
  const auto hold = [&] {
    all_inside.count_down();
    described.wait();
  };
  sluice::Run held = executor_.start(calling(hold, GetParam()));
  all_inside.wait();
  EXPECT_TRUE(says(held.describe(), "running kernel \"call\""));
  described.count_down();
  held.wait();
}

TEST_P(ReentryTest, WaitingForOnesOwnRunIsAnError) {
  for (const bool blocking : {false, true}) {
    for (const bool from_nested_run : {false, true}) {
      std::latch started(1);
      std::optional<sluice::Run> own;
      const auto wait = [&] {
        started.wait();
        own->wait();
      };
      const Program waits = calling(wait, 1, blocking);
      own = executor_.start(from_nested_run ? calling([&] { executor_.run(waits); }) : waits);
      started.count_down();
      EXPECT_TRUE(says(outcome_of<RunError>([&] { own->wait(); }), "cannot wait for"));
    }
  }
}

TEST_P(ReentryTest, TheLastFreeWorkerMayNotWaitForAnotherRun) {
  const Channel gate({DType::kInt64}, 1);
  sluice::Run other = executor_.start(program(param("c", kInts) + recv("c", {})), {{"c", gate}});
  std::vector<std::string> refusals;
  const auto wait = [&] {
    const std::string outcome = outcome_of([&] { other.wait(); });
    if (outcome == "ok") return;
    refusals.push_back(outcome);
    gate.send({1});
  };
  executor_.run(calling(wait, GetParam()));
  ASSERT_EQ(refusals.size(), 1);
  EXPECT_TRUE(says(refusals[0], ".blocking = true"));
}

TEST_P(ReentryTest, ACallbackMayDestroyItsOwnRunAndExecutor) {
  std::promise<void> released;
  {
    std::latch started(1);
    std::optional<Executor> executor(ExecutorOptions{.workers = GetParam()});
    std::optional<sluice::Run> own;
    // The run holds its callback until it has ended.
    std::shared_ptr<void> witness(nullptr, [&](void*) { released.set_value(); });
    own = executor->start(printing_, {}, {.on_print = [&, held = std::move(witness)](auto) {
                            started.wait();
                            own.reset();
                            executor.reset();
                          }});
    started.count_down();
    released.get_future().wait();
    EXPECT_FALSE(own.has_value());
  }
}

TEST_P(ReentryTest, SlowAKernelMayUseBoostFiber) {
  std::atomic<int> sum = 0;
  const auto talk = [&] {
    if (sum % 2 == 1) boost::fibers::use_scheduling_algorithm<boost::fibers::algo::round_robin>();
    boost::fibers::unbuffered_channel<int> numbers;
    boost::fibers::fiber sender([&] {
      boost::this_fiber::sleep_for(std::chrono::microseconds(100));
      for (int i = 1; i <= 5; ++i) numbers.push(i);
      numbers.close();
    });
    int received = 0;
    for (const int number : numbers) received += number;
    sender.join();
    sum += received;
  };
  Kernels kernels;
  kernels.add("talk", talk);
  // A blocking kernel makes the worker switch between its own fibers.
  kernels.add("pause", [] {}, {.blocking = true});
  const std::string turn = R"(ops { kernel { type: "talk" } } ops { kernel { type: "pause" } })";
  run(program(scope(repeat("4", go("talker", {}))), block("talker", repeat("10", turn)))
          .with_kernels(kernels));
  EXPECT_EQ(sum, 4 * 10 * 15);
}

INSTANTIATE_TEST_SUITE_P(Workers, ReentryTest, testing::Values(1, 2, 4));

}  // namespace
}  // namespace sluice::text
