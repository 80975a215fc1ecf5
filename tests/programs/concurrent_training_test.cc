#include <gtest/gtest.h>

#include <cstdlib>
#include <iomanip>

#include "sluice/executor.h"
#include "support/scratch.h"

namespace sluice {
namespace {

Program saved_example(const std::string& name) {
  const Scratch folder;
  const std::string file = folder / "example.pb";
  std::ostringstream command;
  command << std::filesystem::path(SLUICE_EXAMPLES_DIR) / name << " --save " << std::quoted(file);
  if (std::system(command.str().c_str()) != 0) throw Error(command.str() + " failed");
  return Program::load(file);
}

TEST(SlowConcurrentTraining, AnEpochInReplicasOrInStagesLearnsFashion) {
  for (const char* name : {"data_parallel", "pipeline_parallel"}) {
    const Results results = Executor().run(saved_example(name), {{"epochs", 1}});
    EXPECT_GE(results["accuracy"].item<double>(), 0.8) << name;
  }
}

TEST(SlowConcurrentTraining, ActorsAndALearnerSolveCartPole) {
  const Results results = Executor({.workers = 2}).run(saved_example("cartpole"));
  EXPECT_GE(results["mean_return"].item<float>(), 475);
}

// A pole that is pushed at random falls after some twenty steps.
TEST(CartPoleExample, IsNotSolvedWithoutLearning) {
  const Results results =
      Executor().run(saved_example("cartpole"), {{"rate", 0}, {"most_episodes", 112}});
  EXPECT_EQ(results["episodes"].item<int64_t>(), 112);
  EXPECT_NEAR(results["mean_return"].item<float>(), 25, 15);
}

TEST(SlowConcurrentTraining, PpoSolvesCartPole) {
  const Results results = Executor().run(saved_example("ppo"), {{"most_steps", 500'000}});
  EXPECT_GE(results["mean_return"].item<float>(), 475);
}

TEST(PpoExample, LearnsInAFewRolloutsAndAlikeOnAnyNumberOfWorkers) {
  const Program program = saved_example("ppo");
  const auto mean_return = [&](int workers, double rate) {
    const Feeds feeds = {{"rate", rate}, {"most_steps", 12'000}, {"actors", 2}, {"width", 16}};
    return Executor({.workers = workers}).run(program, feeds)["mean_return"].item<float>();
  };
  const float learned = mean_return(1, 0.01);
  EXPECT_GT(learned, 50);
  EXPECT_EQ(mean_return(3, 0.01), learned);
  EXPECT_NEAR(mean_return(1, 0), 22, 8);
}

}  // namespace
}  // namespace sluice
