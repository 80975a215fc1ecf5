// CartPole-v1: a pole on a cart, which is pushed left or right at each step.
#pragma once

#include <sluice/ops.h>
#include <sluice/parallel.h>

#include <numbers>

namespace cartpole {

using sluice::Var;

/// An episode is cut off after this many steps.
inline constexpr int kMostSteps = 500;
/// The task counts as solved once the last 100 episodes average this many steps.
inline constexpr double kGoal = 475;

/// The system of Barto, Sutton and Anderson, with Gymnasium's constants and limits. With one size,
/// the environment is a batch of that many simulators.
inline sluice::Environment environment(sluice::Builder& b,
                                       const std::vector<sluice::Operand>& sizes = {}) {
  constexpr double kGravity = 9.8, kPoleMass = 0.1, kTotalMass = 1.1, kHalfLength = 0.5;
  constexpr double kForce = 10, kSeconds = 0.02;
  constexpr double kTrackLimit = 2.4, kAngleLimit = 12 * std::numbers::pi / 180;
  const auto reset = [&b, sizes] {
    const auto near_zero = [&] { return random_uniform(b, sizes, {.low = -0.05, .high = 0.05}); };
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
  return {reset, [](const std::vector<Var>& state) { return stack(state, -1); }, step};
}

inline Var log_chance(const Var& scores, const Var& actions) {
  return squeeze(gather_elements(log_softmax(scores), unsqueeze(actions, 1), 1), 1);
}

inline Var standardized(const Var& values) {
  const Var centred = values - reduce_mean(values);
  return centred / (sqrt(reduce_mean(centred * centred)) + 1e-6);
}

}  // namespace cartpole
