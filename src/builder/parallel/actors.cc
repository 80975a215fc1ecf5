// Actors ask the batcher for each action and send whole episodes to the learner, which sends new
// weights to the batcher. The channel of episodes is short, which bounds how stale they can be.

#include "builder/parallel/parts.h"
#include "program/emitter.h"
#include "sluice/batcher.h"

namespace sluice {
namespace parallel {
namespace {

struct Actor {
  // Returns the message for the learner.
  std::vector<Var> play_episode() const {
    const OriginScope at_caller(b, origin);
    std::vector<Var> state;
    for (const Var& first : environment.reset()) state.push_back(b.var(first).named("state"));
    const Tuples steps(b, step_types, origin);
    const Tuples rewards(b, {DType::kFloat32}, origin);
    b.repeat(max_steps, [&] {
      const Var observation = environment.observe(state)[0];
      const std::vector<Var> answer = ask(requests, {observation});
      steps.append(joined({observation}, answer));
      std::vector<Var> outcome = environment.step(joined(state, {answer[0]}));
      if (outcome.size() != state.size() + 2) {
        refuse_at(environment.step.origin(),
                  "step must return the next state, the reward, and whether the episode ends");
      }
      // Copies, since an outcome may be one of the state's own variables, which are assigned next.
      std::vector<Var> copies;
      copies.reserve(outcome.size());
      for (const Var& value : outcome) copies.push_back(b.var(value));
      Message next(copies);
      assign_all(state, next.next(state.size()), origin);
      rewards.append({apply("cast", {next.next()}, {{"to", DType::kFloat32}})});
      b.if_else(next.next(), [&] { b.break_loop(); });
    });
    return joined(sum_rewards(rewards.stack()[0]), steps.stack());
  }

  // The total as a vector of one, and the discounted sums.
  std::vector<Var> sum_rewards(const Var& rewards) const {
    const OriginScope at_caller(b, origin);
    const Var length = apply("size", {rewards});
    const Var total = b.var(0.0).named("total_reward");
    const Var ahead = b.var(0.0).named("discounted");
    const Tuples backwards(b, {DType::kFloat32}, origin);
    b.repeat(length, [&](Var i) {
      const Var reward = apply("gather", {rewards, -1 - i});
      total.assign(total + reward);
      ahead.assign(reward + discount * ahead);
      backwards.append({ahead});
    });
    const Var order = apply("range", {length - 1, -1, -1});
    return {apply("fill", {total, 1}), apply("gather", {backwards.stack()[0], order})};
  }

  Builder& b;
  const Environment& environment;
  Var requests;
  std::vector<Type> step_types;  // The observation, and the policy's outputs.
  Var max_steps;
  double discount;
  Origin origin;
};

// The type of one observation, and then those of one row of the policy's outputs.
std::vector<Type> step_types(Builder& b, const Environment& environment, const Function& policy,
                             Origin origin) {
  const std::vector<Type> observed =
      b.result_types(environment.observe, b.result_types(environment.reset, {}, origin), origin);
  if (observed.size() != 1) refuse_at(origin, "observe must return one tensor");
  const std::vector<Type> outputs = b.result_types(policy, stacked_types(observed, origin), origin);
  if (outputs.empty()) refuse_at(origin, "the policy must return the actions");
  return joined(observed, row_types(outputs, policy.origin()));
}

}  // namespace
}  // namespace parallel

void act_and_learn(const nn::Module& model, const Environment& environment, const Function& policy,
                   const Function& learn, const ActorOptions& options, Origin origin) {
  using namespace parallel;
  Builder& b = builder_of(model, origin);
  const OriginScope at_caller(b, origin);
  const std::vector<Type> step = step_types(b, environment, policy, origin);
  const Type numbers(DType::kFloat32, {-1});
  const std::vector<Type> episode = joined({numbers, numbers}, stacked_types(step, origin));
  const std::vector<Var> state = model.state();
  const Var actors = checked_range(b, options.actors, "the number of actors", 1, {}, origin);
  const Var per_turn = checked_range(b, options.episodes, "the number of episodes", 1, {}, origin);
  const Var max_steps = checked_range(b, options.max_steps, "the limit of steps", 1, {}, origin);

  const Var requests =
      b.channel(request_elements({step[0]}, {step.begin() + 1, step.end()}), actors)
          .named("requests");
  const Var episodes = b.channel(episode, per_turn).named("episodes");
  const Var updates = b.channel(types_of(state)).named("new_weights");
  const Actor actor{b, environment, requests, step, max_steps, options.discount, origin};
  const auto run = [&] {
    b.go("policy", [&] {
      serve(requests, policy,
            {.size = actors, .deadline_ms = 0, .updates = updates, .weights = state});
    });
    b.repeat(actors, [&] {
      b.go("actor", [&] { b.loop([&] { send_copies(episodes, actor.play_episode(), origin); }); });
    });
    b.loop([&] {
      const Tuples experience(b, episode, origin);
      b.repeat(per_turn, [&] { experience.append(b.recv_all(episodes)); });
      std::vector<Var> constants;
      for (const Var& column : experience.concat()) constants.push_back(stop_gradient(column));
      learn(constants);
      send_copies(updates, state, origin);
    });
  };
  b.scope(run, {.cancel = true});
}

}  // namespace sluice
