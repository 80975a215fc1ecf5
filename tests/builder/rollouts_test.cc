#include <gmock/gmock.h>

#include "sluice/executor.h"
#include "sluice/ops.h"
#include "sluice/parallel.h"

namespace sluice {
namespace {

class Rollouts : public testing::Test {
 protected:
  // Two simulators that count up by their actions from 0 and from 10. One that reaches 2 ends.
  Environment counters() {
    return {[this] { return b_.constant(Tensor({2}, {0.0F, 10.0F})); },
            [](Var count) { return count; },
            [](Var count, Var action) {
              const Var next = count + action;
              return std::tuple{next, next, next == 2};
            }};
  }

  // Every action is the model's bias.
  Function by_bias() const {
    return [this](Var seen) { return seen * 0 + model_.bias; };
  }

  void set_bias(float bias) { model_.bias.assign(b_.constant(Tensor({1}, {bias}))); }

  Results run(int workers = 2) const { return Executor({.workers = workers}).run(b_.build()); }

  Builder b_;
  const nn::Linear model_{b_, 1, 1};
};

TEST_F(Rollouts, RecordEachStepAndStartEndedEpisodesAnew) {
  set_bias(1);
  const RolloutActors actors(model_, counters(), by_bias(),
                             {.actors = 1, .steps = 4, .max_steps = 3});
  const Rollout rollout = actors.play();
  b_.results("r", std::vector{rollout.observations, rollout.next_observations, rollout.rewards,
                              rollout.terminated, rollout.ended, rollout.totals});
  const Results results = run();
  EXPECT_EQ(to_string(results["r.0"]), "[[0, 10], [1, 11], [0, 12], [1, 10]]");
  EXPECT_EQ(to_string(results["r.1"]), "[[1, 11], [2, 12], [1, 13], [2, 11]]");
  EXPECT_EQ(to_string(results["r.2"]), to_string(results["r.1"]));
  EXPECT_EQ(to_string(results["r.3"]),
            "[[false, false], [true, false], [false, false], [true, false]]");
  EXPECT_EQ(to_string(results["r.4"]),
            "[[false, false], [true, false], [false, true], [true, false]]");
  EXPECT_EQ(to_string(results["r.5"]), "[3, 36, 3]");
}

TEST_F(Rollouts, GoOnWithTheCurrentWeightsUntilTheyAreStopped) {
  b_.scope([&] {
    const RolloutActors actors(model_, counters(), by_bias(), {.actors = 2, .steps = 1});
    set_bias(3);
    b_.result("no_totals", actors.play().totals);
    set_bias(4);
    const Rollout second = actors.play();
    b_.result("seen", second.observations);
    b_.result("actions", second.outputs[0]);
    actors.stop();
  });
  const Results results = run();
  EXPECT_EQ(to_string(results["no_totals"]), "[]");
  EXPECT_EQ(to_string(results["seen"]), "[[3, 13, 3, 13]]");
  EXPECT_EQ(to_string(results["actions"]), "[[4, 4, 4, 4]]");
}

TEST_F(Rollouts, DrawAnewForEachActorAndStepButAlikeOnAnyNumberOfWorkers) {
  // Each state is a matrix, and each episode one step long.
  const Environment dice{
      [&] { return random_uniform(b_, {2, 3}); }, [](Var x) { return x; },
      [&](Var x, Var action) { return std::tuple{x, b_.constant(1), action < 2}; }};
  const RolloutActors actors(model_, dice, [&](Var) { return random_uniform(b_, {2}); },
                             {.actors = 3, .steps = 2});
  Var draws = b_.var(fill(b_, 0.0, {0}));
  b_.repeat(2, [&] {
    const Rollout rollout = actors.play();
    draws = concat({draws, reshape(rollout.observations, {-1}), reshape(rollout.outputs[0], {-1})});
  });
  b_.result("draws", draws);
  b_.result("equal_pairs", reduce_sum(cast<int64_t>(unsqueeze(draws, 1) == draws)));
  const Results results = run(1);
  EXPECT_EQ(results["equal_pairs"].item<int64_t>(), 2 * 2 * 3 * 2 * 4);
  EXPECT_EQ(results["draws"].tensor(), run(3)["draws"].tensor());
}

TEST_F(Rollouts, RefuseAnEnvironmentThatIsNoBatch) {
  const auto refusal = [&](const Environment& environment) -> std::string {
    try {
      const RolloutActors actors(model_, environment, by_bias());
    } catch (const InvalidProgram& error) {
      return error.what();
    }
    return "";
  };
  const auto [reset, observe, step] = counters();
  EXPECT_THAT(refusal({[&] { return b_.constant(0.0); }, observe, step}),
              testing::HasSubstr("reset must return tensors with a row for each simulator"));
  const auto one_flag = [&](Var x, Var) { return std::tuple{x, x, b_.constant(true)}; };
  EXPECT_THAT(refusal({reset, observe, one_flag}), testing::HasSubstr("whether each episode ends"));
}

}  // namespace
}  // namespace sluice
