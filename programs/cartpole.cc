// Dozens of simulators learn to balance a pole on a cart, until their last 100 episodes average
// 475 steps of a possible 500.
#include "cartpole.h"

#include <sluice/optim.h>

#include "example.h"

int main(int argc, char** argv) {
  using namespace sluice;
  using namespace cartpole;
  Builder b;
  const Var goal = b.param("goal", kGoal), most_episodes = b.param("most_episodes", 20000);
  const nn::Mlp model(b, {4, 32, 2});
  const optim::Adam adam(model, {.rate = b.param("rate", 0.005)});

  const auto policy = [&](Var observations) {
    const Var scores = model(observations);
    const Var actions = random_categorical(scores);
    return std::tuple{actions, log_chance(scores, actions)};
  };
  const Var recent = b.var(0, {DType::kFloat32, {100}}), played = b.var(0), steps = b.var(0);
  // PPO's clipped objective, which also allows for actions that an older policy chose.
  const auto learn = [&](Var totals, Var discounted, Var observations, Var actions, Var before) {
    recent.assign(slice(concat({totals, recent}), 0, 0, 100));
    played.assign(played + size(totals));
    steps.assign(steps + size(actions));
    const Var solved = reduce_mean(recent) >= goal;
    b.if_else(solved || played >= most_episodes, [&] { b.break_loop(); });
    const Var advantage = standardized(discounted);
    b.repeat(4, [&] {
      const Var ratio = exp(log_chance(model(observations), actions) - before);
      adam.minimize(-reduce_mean(minimum(ratio * advantage, clip(ratio, 0.8, 1.2) * advantage)));
    });
  };
  act_and_learn(model, environment(b), policy, learn,
                {.actors = b.param("actors", 32), .episodes = 16, .max_steps = kMostSteps});

  b.result("mean_return", reduce_mean(recent));
  b.result("episodes", played);
  b.result("steps", steps);
  b.results("weights", model.state());
  return run_or_save(b.build(), argc, argv);
}
