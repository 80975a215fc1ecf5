// Kernels and callbacks that call sluice, or use Boost.Fiber as it does.
#include <boost/fiber/all.hpp>

#include <future>
#include <latch>
#include <semaphore>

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

TEST_P(ReentryTest, ARunMayComeBackThroughAnotherExecutor) {
  Executor other({.workers = GetParam()});
  std::latch all_inside(GetParam());
  std::atomic<int64_t> sum = 0;
  const Program comes_back = calling([&] {
    all_inside.arrive_and_wait();
    sum += executor_.start(seven_).wait()["x"].item<int64_t>();
  });
  executor_.run(calling([&] { other.start(comes_back).wait(); }, GetParam()));
  EXPECT_EQ(sum, 7 * GetParam());
}

TEST_P(ReentryTest, EachRunMayStartTheNextWithoutLimit) {
  std::optional<Program> again;
  std::optional<sluice::Run> next;
  std::binary_semaphore may_start(0);
  again = calling([&] {
    may_start.acquire();
    if (!next) next = executor_.start(*again);
  });
  sluice::Run last = executor_.start(*again);
  for (int i = 0; i < 3 * limits::kRunNesting; ++i) {
    may_start.release();
    EXPECT_EQ(outcome_of([&] { last.wait(); }), "ok");
    if (!next) break;
    last = *std::exchange(next, std::nullopt);
  }
  next = executor_.start(seven_);
  may_start.release();
}

TEST_P(ReentryTest, TwoFullExecutorsMayNotWaitForEachOther) {
  Executor a({.workers = 1}), b({.workers = 1});
  std::latch both_inside(2);
  const auto running_on = [&](Executor& executor, std::string& outcome) {
    return calling([&] {
      both_inside.arrive_and_wait();
      outcome = outcome_of([&] { executor.run(seven_); });
    });
  };
  std::string on_a, on_b;
  sluice::Run first = a.start(running_on(b, on_b));
  b.run(running_on(a, on_a));
  first.wait();
  EXPECT_TRUE(says(on_a + on_b, "every worker would be waiting"));
  EXPECT_TRUE(on_a == "ok" || on_b == "ok");
}

TEST_P(ReentryTest, TwoRunsMayNotWaitForEachOther) {
  Executor other({.workers = 1});
  std::latch started(1);
  std::optional<sluice::Run> a, b;
  const auto waiting_for = [&](std::optional<sluice::Run>& run) {
    return calling(
        [&] {
          started.wait();
          run->wait();
        },
        1, true);
  };
  a = executor_.start(waiting_for(b));
  b = other.start(waiting_for(a));
  started.count_down();
  EXPECT_TRUE(says(outcome_of<RunError>([&] { a->wait(); }), "one that is waiting for it"));
  EXPECT_TRUE(says(outcome_of<RunError>([&] { b->wait(); }), "one that is waiting for it"));
}

TEST_P(ReentryTest, TheOnlyBlockingThreadMayNotWaitForARunThatNeedsOne) {
  Executor executor({.workers = GetParam(), .blocking_threads = 1});
  std::latch inside(1), started(1);
  std::optional<sluice::Run> needy;
  const auto wait = [&] {
    inside.count_down();
    started.wait();
    needy->wait();
  };
  sluice::Run waiting = executor.start(calling(wait, 1, true));
  inside.wait();
  needy = executor.start(calling([] {}, 1, true));
  started.count_down();
  EXPECT_TRUE(says(outcome_of<RunError>([&] { waiting.wait(); }), "blocking_threads"));
  needy->wait();
}

TEST_P(ReentryTest, AResourcesDestructorMayNotWaitForItsOwnRun) {
  std::latch started(1);
  std::optional<sluice::Run> own;
  std::string outcome;
  const auto wait = [&](void* /*nothing*/) {
    started.wait();
    outcome = outcome_of([&] { own->wait(); });
  };
  using Resource = std::shared_ptr<void>;
  Kernels kernels;
  kernels.add_resource<Resource>("resource");
  kernels.add("make", [&] { return std::make_unique<Resource>(nullptr, wait); });
  own = executor_.start(program(let("r", "make", {})).with_kernels(kernels));
  started.count_down();
  own->wait();
  EXPECT_TRUE(says(outcome, "releases a resource"));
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
