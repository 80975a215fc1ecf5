// A job is a weight, a replica's rows and the model's state; a reply is the loss and the gradients
// times that weight, and the buffers. Replies are added in the replicas' order, so the sum's
// rounding does not depend on the schedule.
//
// Every rank keeps the whole model and applies the same gradients to it, so weights travel only
// once. No rank knows how many rows the others have: across ranks a part's weight is its number of
// rows, and their total comes with the one all-reduce of a step.

#include "builder/narrow_floats.h"
#include "builder/parallel/parts.h"
#include "builder/parallel/ranks.h"
#include "program/emitter.h"
#include "sluice/ops.h"

namespace sluice {

class DataParallel::Wiring {
 public:
  Wiring(const nn::Module& model, const Function& loss, const std::vector<Type>& batch,
         const DataParallelOptions& options, Origin origin)
      : b(parallel::builder_of(model, origin)),
        ranks(b, options.placement, "data_parallel", origin),
        replicas(checked_range(b, options.replicas, "the number of replicas", 1, {}, origin)),
        parameters(model.parameters()),
        buffers(parallel::buffers_of(model, origin)),
        state(parallel::joined(parameters, buffers)),
        rows(parallel::with_any_rows(batch, origin)),
        scalar(parallel::checked_loss(b.result_types(loss, rows), origin)),
        job(parallel::joined(parallel::joined({scalar}, rows), types_of(state))),
        reply(parallel::joined({scalar}, types_of(state))),
        channels(b, {Type::channel(job), Type::channel(reply)}, origin) {}

  void start(const Function& loss, Origin origin) {
    const OriginScope at_caller(b, origin);
    ranks.copy_from(0, "initial_state", state, origin);
    // The loop index keys the replica's random ops, so it counts through the replicas of all ranks.
    b.repeat(replicas * (ranks.own() + 1), [&](Var replica) {
      ranks.on(replica / replicas, [&] {
        const Var jobs = b.channel(job, 1).named("jobs");
        const Var replies = b.channel(reply, 1).named("replies");
        channels.append({jobs, replies});
        b.go("replica", [&] { run_replica(loss, jobs, replies, origin); });
      });
    });
  }

  // The sums of the replicas' losses and gradients, each weighted by its rows over `unit`.
  std::vector<Var> weighted_sums(const parallel::Split& split, const Operand& unit,
                                 Origin origin) const {
    using namespace parallel;
    const OriginScope at_caller(b, origin);
    b.repeat(split.parts(), [&](Var i) {
      const std::vector<Var> part = joined({split.share(i, unit, scalar.dtype())}, split.part(i));
      send_copies(channels.at(i)[0].named("jobs"), joined(part, state), origin);
    });
    const Sums sums(b, joined({b.var(0, scalar)}, parameters), origin);
    b.if_else(split.parts() == 0, [&] { sums.clear(); });
    b.repeat(split.parts(), [&](Var i) {
      Message answer(b.recv_all(channels.at(i)[1].named("replies")));
      sums.add(i, answer.next(sums.values().size()));
      if (!buffers.empty()) b.if_else(i == 0, [&] { assign_all(buffers, answer.rest(), origin); });
    });
    return sums.values();
  }

  Builder& b;
  const parallel::Ranks ranks;
  const Var replicas;
  const std::vector<Var> parameters, buffers, state;
  const std::vector<Type> rows;
  const Type scalar;
  const std::vector<Type> job, reply;
  const Tuples channels;      // Of jobs and of replies, for each replica on this rank.
  std::vector<bool> reached;  // Whether the loss depends on each parameter.

 private:
  void run_replica(const Function& loss, const Var& jobs, const Var& replies, Origin origin) {
    using namespace parallel;
    b.keep_private(state, origin);
    b.for_each(jobs, [&](std::vector<Var> values) {
      Message message(std::move(values));
      const Var weight = message.next();
      const std::vector<Var> part = message.next(rows.size());
      assign_all(state, message.rest(), origin);
      const Var mean = widened(loss(part)[0], origin);
      const std::vector<Var> found = gradients({mean}, {weight}, parameters);
      reached = which_reached(found, origin);
      send_copies(replies, joined(joined({mean * weight}, found), buffers), origin);
    });
  }
};

DataParallel::DataParallel(const nn::Module& model, const Function& loss,
                           const std::vector<Type>& batch, const DataParallelOptions& options,
                           Origin origin) {
  const auto wiring = std::make_shared<Wiring>(model, loss, batch, options, origin);
  wiring->start(loss, origin);
  wiring_ = wiring;
}

TrainingStep DataParallel::step(const std::vector<Var>& batch, Origin origin) const {
  const Wiring& w = *wiring_;
  if (!w.ranks.is_local()) return step_on_own_rows(own_rows(batch, origin), origin);
  const parallel::Split split(batch, w.replicas, origin);
  parallel::Message total(
      w.weighted_sums(split, parallel::checked_rows(split.rows(), origin), origin));
  TrainingStep step{total.next(), total.rest()};
  parallel::mark_unreached(step.gradients, w.reached);
  return step;
}

TrainingStep DataParallel::step_on_own_rows(const std::vector<Var>& rows, Origin origin) const {
  using namespace parallel;
  const Wiring& w = *wiring_;
  const OriginScope at_caller(w.b, origin);
  if (w.ranks.is_local()) {
    refuse_at(origin, "step_on_own_rows() needs Placement::kAcrossRanks; call step()");
  }
  const Split split(rows, w.replicas, origin);
  Message sums(
      w.ranks.sum("gradients", joined({split.rows()}, w.weighted_sums(split, 1, origin)), origin));
  const Var all_rows = checked_rows(sums.next(), origin);
  w.ranks.copy_from(0, "buffers", w.buffers, origin);
  std::vector<Var> means;
  means.reserve(1 + w.parameters.size());
  for (const Var& sum : sums.rest()) {
    const Var wide = widened(sum, origin);
    means.push_back(
        narrowed(wide / cast(all_rows, wide.type().dtype()), sum.type().dtype(), origin));
  }
  mark_unreached(all_but_first(means), w.reached);
  return {means[0], all_but_first(means)};
}

void DataParallel::stop(Origin origin) const {
  const Wiring& w = *wiring_;
  const OriginScope at_caller(w.b, origin);
  w.b.repeat(w.replicas, [&](Var i) { w.b.close(w.channels.at(i)[0]); });
}

std::vector<Var> own_rows(const std::vector<Var>& batch, Origin origin) {
  parallel::with_any_rows(types_of(batch), origin);
  Builder& b = batch[0].builder();
  return parallel::Split(batch, rank_count(b, origin), origin).part(rank(b, origin));
}

}  // namespace sluice
