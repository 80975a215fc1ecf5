// Dozens of simulators learn to balance a pole on a cart, until their last 100 episodes average
// 475 steps of a possible 500.
#include <sluice/ops.h>
#include <sluice/optim.h>
#include <sluice/parallel.h>

#include <numbers>

#include "example.h"

namespace {

using sluice::Var;

// The system of Barto, Sutton and Anderson, with the constants and limits of CartPole-v1.
sluice::Environment cartpole(sluice::Builder& b) {
  constexpr double kGravity = 9.8, kPoleMass = 0.1, kTotalMass = 1.1, kHalfLength = 0.5;
  constexpr double kForce = 10, kSeconds = 0.02;
  constexpr double kTrackLimit = 2.4, kAngleLimit = 12 * std::numbers::pi / 180;
  const auto reset = [&b] {
    const auto near_zero = [&] { return random_uniform(b, {}, {.low = -0.05, .high = 0.05}); };
    return std::vector{near_zero(), near_zero(), near_zero(), near_zero()};
  };
  const auto step = [&b](Var x, Var speed, Var angle, Var spin, Var action) {
    const Var sine = sin(angle), cosine = cos(angle);
    const Var force = (2 * sluice::cast<float>(action) - 1) * kForce;
    const Var push = (force + kPoleMass * kHalfLength * spin * spin * sine) / kTotalMass;
    const Var inertia = kHalfLength * (4.0 / 3 - kPoleMass / kTotalMass * cosine * cosine);
    const Var spin_rate = (kGravity * sine - cosine * push) / inertia;
    x += kSeconds * speed;
    speed += kSeconds * (push - kPoleMass * kHalfLength / kTotalMass * spin_rate * cosine);
    angle += kSeconds * spin;
    spin += kSeconds * spin_rate;
    const Var off_track = abs(x) > kTrackLimit, fallen = abs(angle) > kAngleLimit;
    return std::tuple{x, speed, angle, spin, b.constant(1.0), off_track || fallen};
  };
  return {reset, [](const std::vector<Var>& state) { return stack(state); }, step};
}

Var log_chance(const Var& scores, const Var& actions) {
  return squeeze(gather_elements(log_softmax(scores), unsqueeze(actions, 1), 1), 1);
}

Var standardized(const Var& values) {
  const Var centred = values - reduce_mean(values);
  return centred / (sqrt(reduce_mean(centred * centred)) + 1e-6);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace sluice;
  Builder b;
  const Var goal = b.param("goal", 475.0), most_episodes = b.param("most_episodes", 20000);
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
  act_and_learn(model, cartpole(b), policy, learn,
                {.actors = b.param("actors", 32), .episodes = 16, .max_steps = 500});

  b.result("mean_return", reduce_mean(recent));
  b.result("episodes", played);
  b.result("steps", steps);
  b.results("weights", model.state());
  return run_or_save(b.build(), argc, argv);
}
