// What holds for every program, optimized or not.
#include <gtest/gtest.h>

#include <regex>

#include "fuzz/random_program.h"
#include "passes/after.h"
#include "passes/random_tensors.h"
#include "support/resume.h"

namespace sluice::passes {
namespace {

// The first seed, and how many.
class OptimizedRandomPrograms : public testing::TestWithParam<std::pair<uint64_t, uint64_t>> {
 protected:
  template <class Check>
  void for_each_seed(Check check, uint64_t stride = 1) {
    for (uint64_t seed = first_; seed < first_ + count_ && !HasFailure(); seed += stride) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      EXPECT_NO_THROW(check(seed));
    }
  }

  const uint64_t first_ = GetParam().first;
  const uint64_t count_ = GetParam().second;
};

INSTANTIATE_TEST_SUITE_P(Quick, OptimizedRandomPrograms, testing::Values(std::pair(0, 40)));
INSTANTIATE_TEST_SUITE_P(Slow, OptimizedRandomPrograms, testing::Values(std::pair(40, 600)));

TEST_P(OptimizedRandomPrograms, OfTensorsGiveTheSameResultsAndFailures) {
  uint64_t failed = 0;
  std::string plans;
  for_each_seed([&](uint64_t seed) {
    const Program program = random_tensor_program(seed);
    EXPECT_TRUE(runs_alike(program, {}, 1e-3)) << optimized(program);
    if (seed >= first_ + 40) return;
    failed += ending_of(program, {}, true).failure.empty() ? 0 : 1;
    plans += optimized(program);
  });
  EXPECT_GT(failed, 0);
  EXPECT_LT(failed, 20);
  for (const char* mark : {"once", "NHWC", "activation", "check_sizes"}) {
    EXPECT_NE(plans.find(mark), std::string::npos) << mark;
  }
}

TEST_P(OptimizedRandomPrograms, OfNetworksGiveTheSameValuesAndGradients) {
  std::string plans;
  for_each_seed([&](uint64_t seed) {
    const Program program = random_network(seed);
    EXPECT_TRUE(runs_alike(program, {}, 1e-3)) << optimized(program);
    if (seed < first_ + 40) plans += optimized(program);
  });
  for (const char* mark : {"conv_max_pool_grad", "conv_add", "NHWC"}) {
    EXPECT_NE(plans.find(mark), std::string::npos) << mark;
  }
}

TEST_P(OptimizedRandomPrograms, GiveTheSameBitsOnAnyNumberOfWorkers) {
  Executor one({.workers = 1}), three({.workers = 3});
  const RunOptions quiet{.on_print = [](std::string_view) {}};
  for_each_seed(
      [&](uint64_t seed) {
        const Program program = random_network(seed);
        const Results alone = one.run(program, {}, quiet);
        for (const auto& [name, value] : three.run(program, {}, quiet)) {
          EXPECT_EQ(value.tensor(), alone[name].tensor()) << name;
        }
      },
      5);
}

TEST_P(OptimizedRandomPrograms, ResumeWithOrWithoutThePassesFromEitherSnapshot) {
  uint64_t resumed_runs = 0;
  for_each_seed(
      [&](uint64_t seed) {
        const Program program = random_tensor_program(seed);
        const Ending whole = ending_of(program, {}, true);
        if (!whole.failure.empty()) return;
        for (const auto& [saves_optimized, resumes_optimized] :
             {std::pair{true, true}, {true, false}, {false, true}}) {
          Resumed resumed(program);
          if (!resumed.stop_after(static_cast<int64_t>(2 + seed % 7), seed, saves_optimized))
            return;
          Executor executor({.workers = 1, .optimize = resumes_optimized});
          resumed.finish(executor);
          ++resumed_runs;
          EXPECT_TRUE(resumed.output.starts_with(whole.printed));
          const bool same_bits = saves_optimized && resumes_optimized;
          EXPECT_TRUE(are_near(resumed.results, whole.results, same_bits ? 0 : 1e-3));
        }
      },
      2);
  EXPECT_GT(resumed_runs, count_ / 8);
}

// A schedule is a choice at each channel op, which the passes leave in their order. But they change
// how much virtual time the work takes, so no timer may race with it.
TEST_P(OptimizedRandomPrograms, OfChannelsEndAlikeOnOneSchedule) {
  for_each_seed(
      [&](uint64_t seed) {
        const Program program = Program::parse(std::regex_replace(
            fuzz::random_program(seed), std::regex(R"(ms: "0\.0)"), R"(ms: "100)"));
        const auto transcript = [&](bool optimize) {
          std::string text;
          const RunOptions options{.on_print = [&](std::string_view line) { text += line; },
                                   .replay = "s" + std::to_string(seed)};
          try {
            Executor executor({.workers = 1, .log_level = LogLevel::kOff, .optimize = optimize});
            for (const auto& result : executor.run(program, {}, options)) {
              text += to_string(result.second);
            }
          } catch (const Error& error) {
            text += error.what();
          }
          return text;
        };
        EXPECT_EQ(transcript(true), transcript(false));
      },
      2);
}

}  // namespace
}  // namespace sluice::passes
