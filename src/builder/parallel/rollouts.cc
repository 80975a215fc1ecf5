// A job is the model's state, and its reply has a column for each thing that a step records.
// Replies are joined in the actors' order, so nothing depends on the schedule.
#include <algorithm>

#include "builder/parallel/parts.h"
#include "program/emitter.h"
#include "sluice/ops.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace parallel {
namespace {

// One actor's simulators, in variables of its block.
class Simulators {
 public:
  Simulators(Builder& builder, const Environment& environment, const Function& policy,
             Origin origin)
      : b_(builder), environment_(environment), policy_(policy), origin_(origin) {
    const OriginScope at_caller(b_, origin_);
    for (const Var& first : environment.reset()) state_.push_back(b_.var(first).named("state"));
    const auto has_rows = [](const Var& part) {
      return part.type().is_tensor() && !part.type().is_scalar();
    };
    if (state_.empty() || !std::ranges::all_of(state_, has_rows)) {
      refuse_at(environment.reset.origin(),
                "reset must return tensors with a row for each simulator, not " +
                    describe_types(types_of(state_)));
    }
    observations_ = b_.var(observe()).named("observations");
    lengths_ = b_.var(fill(b_, 0, {size(state_[0], 0)})).named("lengths");
    totals_ = b_.var(cast<float>(lengths_)).named("totals");
  }

  // Returns the members of a Rollout for this step, with each total so far, and the outputs last.
  std::vector<Var> step(const Var& max_steps) const {
    const OriginScope at_caller(b_, origin_);
    const Var seen = b_.var(observations_);
    const std::vector<Var> outputs = policy_({seen});
    if (outputs.empty()) refuse_at(policy_.origin(), "the policy must return the actions");
    Message outcome(next_state(outputs[0]));
    assign_all(state_, outcome.next(state_.size()), origin_);
    const Var rewards = apply("expand_like", {cast<float>(outcome.next()), totals_});
    const Var terminated = outcome.next();
    const Var next = observe(), totals = totals_ + rewards, lengths = lengths_ + 1;
    const Var ended = terminated || lengths >= max_steps;
    observations_.assign(next);
    totals_.assign(totals);
    lengths_.assign(lengths);
    b_.if_else(reduce_max(ended), [&] { restart(ended); });
    return joined({seen, rewards, next, terminated, ended, totals}, outputs);
  }

 private:
  Var observe() const {
    const std::vector<Var> observed = environment_.observe(state_);
    if (observed.size() != 1) {
      refuse_at(environment_.observe.origin(), "observe must return one tensor");
    }
    // It may be one of the state's own variables.
    return b_.var(observed[0]);
  }

  std::vector<Var> next_state(const Var& actions) const {
    const std::vector<Var> outcome = environment_.step(joined(state_, {actions}));
    if (outcome.size() != state_.size() + 2 ||
        !compatible(outcome.back().type(), Type(DType::kBool, {-1}))) {
      refuse_at(environment_.step.origin(),
                "step must return the next state, the reward, and whether each episode ends");
    }
    std::vector<Var> copies;
    copies.reserve(outcome.size());
    for (const Var& value : outcome) copies.push_back(b_.var(value));
    return copies;
  }

  void restart(const Var& ended) const {
    const std::vector<Var> fresh = environment_.reset();
    for (size_t i = 0; i < state_.size(); ++i) {
      Var rows = ended;
      for (int axis = 1; axis < state_[i].type().shape().rank(); ++axis) {
        rows = unsqueeze(rows, axis);
      }
      state_[i].assign(where(rows, fresh[i], state_[i]));
    }
    observations_.assign(observe());
    totals_.assign(where(ended, 0, totals_));
    lengths_.assign(where(ended, 0, lengths_));
  }

  Builder& b_;
  const Environment& environment_;
  const Function& policy_;
  Origin origin_;
  std::vector<Var> state_;
  Var observations_, lengths_, totals_;
};

}  // namespace
}  // namespace parallel

class RolloutActors::Wiring {
 public:
  Wiring(const nn::Module& model, const std::vector<Type>& step, const Operand& count,
         Origin origin)
      : b(parallel::builder_of(model, origin)),
        actors(checked_range(b, count, "the number of actors", 1, {}, origin)),
        state(model.state()),
        reply(stacked_types(step, origin)),
        channels(b, {Type::channel(types_of(state)), Type::channel(reply)}, origin) {}

  Builder& b;
  const Var actors;
  const std::vector<Var> state;
  const std::vector<Type> reply;
  const Tuples channels;  // Of jobs and of replies, for each actor.
};

RolloutActors::RolloutActors(const nn::Module& model, const Environment& environment,
                             const Function& policy, const RolloutOptions& options, Origin origin) {
  using namespace parallel;
  Builder& b = builder_of(model, origin);
  const OriginScope at_caller(b, origin);
  const Var steps = checked_range(b, options.steps, "the number of steps", 1, {}, origin);
  const Var max_steps = checked_range(b, options.max_steps, "the limit of steps", 1, {}, origin);
  const std::vector<Type> step = b.result_types(
      [&] { return Simulators(b, environment, policy, origin).step(max_steps); }, {}, origin);
  wiring_ = std::make_shared<Wiring>(model, step, options.actors, origin);
  const Wiring& w = *wiring_;
  b.repeat(w.actors, [&] {
    const Var jobs = b.channel(types_of(w.state), 1).named("jobs");
    const Var replies = b.channel(w.reply, 1).named("replies");
    w.channels.append({jobs, replies});
    b.go("actor", [&] {
      b.keep_private(w.state);
      const Simulators simulators(b, environment, policy, origin);
      b.for_each(jobs, [&](const std::vector<Var>& weights) {
        assign_all(w.state, weights, origin);
        const Tuples records(b, step, origin);
        b.repeat(steps, [&] { records.append(simulators.step(max_steps)); });
        send_copies(replies, records.stack(), origin);
      });
    });
  });
}

Rollout RolloutActors::play(Origin origin) const {
  const Wiring& w = *wiring_;
  const OriginScope at_caller(w.b, origin);
  w.b.repeat(w.actors, [&](Var i) {
    parallel::send_copies(w.channels.at(i)[0].named("jobs"), w.state, origin);
  });
  const Tuples replies(w.b, w.reply, origin);
  w.b.repeat(w.actors,
             [&](Var i) { replies.append(w.b.recv_all(w.channels.at(i)[1].named("replies"))); });
  std::vector<Var> constants;
  for (const Var& column : replies.concat(1)) constants.push_back(stop_gradient(column));
  parallel::Message columns(std::move(constants));
  Rollout rollout{.observations = columns.next(),
                  .rewards = columns.next(),
                  .next_observations = columns.next(),
                  .terminated = columns.next(),
                  .ended = columns.next()};
  const Var ends = squeeze(non_zero(reshape(rollout.ended, {-1})), 0);
  rollout.totals = gather(reshape(columns.next(), {-1}), ends);
  rollout.outputs = columns.rest();
  return rollout;
}

void RolloutActors::stop(Origin origin) const {
  const Wiring& w = *wiring_;
  const OriginScope at_caller(w.b, origin);
  w.b.repeat(w.actors, [&](Var i) { w.b.close(w.channels.at(i)[0]); });
}

}  // namespace sluice
