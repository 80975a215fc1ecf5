// The examples of docs/concurrent-training.md.
#include "manual/example.h"
#include "manual/toy_problem.h"

namespace sluice {
namespace {

class ConcurrentTrainingExample : public Example {
 protected:
  Builder b;
  const ToyProblem toy{b};
  const Stream train = toy.train;
};

TEST_F(ConcurrentTrainingExample, ReplicasLearn) {
  const nn::Linear model(b, 4, 2);
  const optim::Adam adam(model, {.rate = 0.1});
#include "concurrent-training/data_parallel.inc"
  EXPECT_LT(final_scalar(toy.loss(model)), 0.4);
}

TEST_F(ConcurrentTrainingExample, StagesLearn) {
#include "concurrent-training/pipeline_parallel.inc"
  EXPECT_LT(final_scalar(toy.loss(model)), 0.5);
}

// Without mpirun, these two run as rank 0 of 1.
TEST_F(ConcurrentTrainingExample, ReplicasLearnFromTheirRanksRows) {
  const nn::Linear model(b, 4, 2);
  const optim::Adam adam(model, {.rate = 0.1});
  const auto loss = [&](Var x, Var y) { return cross_entropy(model(x), y); };
  const auto preprocess = [](const std::vector<Var>& batch) { return batch; };
#include "concurrent-training/own_rows.inc"
  EXPECT_LT(final_scalar(toy.loss(model)), 0.4);
}

TEST_F(ConcurrentTrainingExample, StagesLearnAcrossRanks) {
  const nn::Mlp model(b, {4, 8, 2});
  const optim::Adam adam(model, {.rate = 0.05});
  const auto loss = [](Var scores, Var y) { return cross_entropy(scores, y); };
#include "concurrent-training/stages_across_ranks.inc"
  EXPECT_LT(final_scalar(toy.loss(model)), 0.4);
}

// In both games an episode is one step, and the reward is the action: 0 or 1.
TEST_F(ConcurrentTrainingExample, ActorsLearnTheRewardedAction) {
  const nn::Linear model(b.constant(Tensor({2, 1}, {1.0F, 0.0F})));
  const optim::Adam adam(model, {.rate = 0.1});
  const auto reset = [&] { return fill(b, 1.0, {1}); };
  const auto observe = [](Var state) { return state; };
  const auto step = [&](Var state, Var action) {
    return std::tuple{state, cast<float>(action), b.constant(true)};
  };
  const double goal = 1;
#include "concurrent-training/act_and_learn.inc"
  EXPECT_GT(final_scalar(reduce_sum(gather(model.weight, 1))), 0);
}

TEST_F(ConcurrentTrainingExample, RolloutsTeachTheRewardedAction) {
  const nn::Linear model(b.constant(Tensor({2, 1}, {1.0F, 0.0F})));
  const optim::Adam adam(model, {.rate = 0.1});
  const Environment environment{
      [&] { return fill(b, 1.0, {4, 1}); }, [](Var state) { return state; },
      [](Var state, Var action) { return std::tuple{state, cast<float>(action), action >= 0}; }};
  const auto policy = [&](Var observations) { return random_categorical(model(observations)); };
  const auto policy_loss = [&](const Rollout& rollout) {
    const Var scores = model(reshape(rollout.observations, {-1, 1}));
    const Var actions = reshape(rollout.outputs[0], {-1}), rewards = reshape(rollout.rewards, {-1});
    return reduce_mean(cross_entropy(scores, actions, {.reduction = "none"}) * rewards);
  };
  const int updates = 10;
#include "concurrent-training/rollouts.inc"
  EXPECT_EQ(final_scalar(arg_max(model(fill(b, 1.0, {1})))), 1);
}

}  // namespace
}  // namespace sluice
