// Proximal policy optimization (Schulman et al., 2017) on CartPole-v1, until the last 100 episodes
// average 475 steps. Actors play in go blocks, each with a batch of simulators. The critic has a
// block too, and learns while the policy does and the actors play.
#include <sluice/optim.h>

#include "cartpole.h"
#include "example.h"

namespace sluice {
namespace {

constexpr double kDiscount = 0.99, kLambda = 0.95, kClip = 0.2;

struct Settings {
  Var width, rate, epochs, minibatches;
};

// A network, and how it learns from a rollout.
struct Learner {
  Learner(Builder& b, const Settings& settings, int outputs)
      : settings(settings),
        network{nn::Linear(b, 4, settings.width), [](Var x) { return tanh(x); },
                nn::Linear(b, settings.width, settings.width), [](Var x) { return tanh(x); },
                nn::Linear(b, settings.width, outputs)},
        adam(network, {.rate = settings.rate, .clip_norm = 0.5}) {}

  // `loss` takes a minibatch of each column, whose first two axes are steps and simulators.
  void learn(std::vector<Var> columns, const Function& loss) const {
    Builder& b = settings.rate.builder();
    for (Var& column : columns) {
      column = column.type().shape().rank() == 2 ? reshape(column, {-1}) : reshape(column, {-1, 4});
    }
    b.repeat(settings.epochs, [&] {
      const Var order =
          reshape(random_permutation(b, size(columns[0], 0)), {settings.minibatches, -1});
      b.repeat(settings.minibatches, [&](Var i) {
        const Var rows = gather(order, i);
        std::vector<Var> minibatch;
        minibatch.reserve(columns.size());
        for (const Var& column : columns) minibatch.push_back(stop_gradient(gather(column, rows)));
        adam.minimize(loss(minibatch)[0]);
      });
    });
  }

  Settings settings;
  nn::Sequential network;
  optim::Adam adam;
};

// Answers each rollout with generalized advantage estimates: the critic's errors, summed backwards
// within each episode. Then trains the critic on them.
void criticize(Builder& b, const Settings& settings, const Var& rollouts, const Var& answers) {
  const Learner critic(b, settings, 1);
  const auto value_of = [&](const Var& seen) { return squeeze(critic.network(seen), -1); };
  b.for_each(rollouts, [&](Var seen, Var rewards, Var next, Var terminated, Var ended) {
    const Var values = value_of(seen), kept = where(ended, 0.0, kDiscount * kLambda);
    Var advantages = rewards + kDiscount * where(terminated, 0, value_of(next)) - values;
    b.repeat(size(rewards, 0) - 1, [&](Var turn) {
      const Var step = -2 - turn, ahead = gather(advantages, step + 1);
      advantages = scatter(advantages, step, gather(kept, step) * ahead, {.reduction = "add"});
    });
    b.send(answers, {cartpole::standardized(advantages)});
    critic.learn({seen, advantages + values},
                 [&](Var x, Var returns) { return mean_squared_error(value_of(x), returns); });
  });
}

void train(Builder& b) {
  const Settings settings{b.param("width", 32), b.param("rate", 0.01), b.param("epochs", 4),
                          b.param("minibatches", 4)};
  const Var most_steps = b.param("most_steps", 2'000'000);
  const Learner actor(b, settings, 2);
  const auto policy = [&](Var seen) {
    const Var scores = actor.network(seen), actions = random_categorical(scores);
    return std::tuple{actions, cartpole::log_chance(scores, actions)};
  };
  const auto clipped_loss = [&](Var seen, Var actions, Var before, Var advantages) {
    const Var ratio = exp(cartpole::log_chance(actor.network(seen), actions) - before);
    const Var clipped = clip(ratio, 1 - kClip, 1 + kClip) * advantages;
    return -reduce_mean(minimum(ratio * advantages, clipped));
  };
  const Environment carts = cartpole::environment(b, {b.param("simulators", 8)});
  const RolloutActors actors(actor.network, carts, policy,
                             {.actors = b.param("actors", 8),
                              .steps = b.param("horizon", 32),
                              .max_steps = cartpole::kMostSteps});

  const Type views(DType::kFloat32, {-1, -1, 4}), numbers(DType::kFloat32, {-1, -1});
  const Type flags(DType::kBool, {-1, -1});
  const Var rollouts = b.channel({views, numbers, views, flags, flags}).named("rollouts");
  const Var advantages = b.channel({numbers}).named("advantages");
  b.go("critic", [&] { criticize(b, settings, rollouts, advantages); });

  Var recent = b.var(0, {DType::kFloat32, {100}}), steps = b.var(0);
  b.loop([&] {
    const Rollout r = actors.play();
    recent = slice(concat({recent, r.totals}), 0, -100, INT64_MAX);
    steps += size(r.rewards);
    const Var solved = reduce_mean(recent) >= cartpole::kGoal;
    b.if_else(solved || steps >= most_steps, [&] { b.break_loop(); });
    b.send(rollouts, {r.observations, r.rewards, r.next_observations, r.terminated, r.ended},
           {.is_copy = true});
    actor.learn({r.observations, r.outputs[0], r.outputs[1], b.recv(advantages)}, clipped_loss);
  });
  b.result("mean_return", reduce_mean(recent));
  b.result("steps", steps);
  b.results("weights", actor.network.state());
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) {
  sluice::Builder b;
  sluice::train(b);
  return run_or_save(b.build(), argc, argv);
}
