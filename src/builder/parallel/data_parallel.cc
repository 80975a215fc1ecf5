// A job is a share, a replica's rows and the model's state; a reply is that share of the loss and
// of the gradients, and the buffers. Replies are added in the replicas' order, so the sum's
// rounding does not depend on the schedule.

#include "builder/parallel/parts.h"

namespace sluice {

DataParallel::DataParallel(const nn::Module& model, const Function& loss,
                           const std::vector<Type>& batch, const DataParallelOptions& options,
                           Origin origin)
    : parameters_(model.parameters()), buffers_(parallel::buffers_of(model, origin)) {
  using namespace parallel;
  Builder& b = builder_of(model, origin);
  const OriginScope at_caller(b, origin);
  const std::vector<Var> state = joined(parameters_, buffers_);
  const std::vector<Type> rows = with_any_rows(batch, origin);
  const Type scalar = checked_loss(b.result_types(loss, rows), origin);
  const std::vector<Type> job = joined(joined({scalar}, rows), types_of(state));
  const std::vector<Type> reply = joined({scalar}, types_of(state));

  const auto replica = [&](const Var& jobs, const Var& replies) {
    b.keep_private(state, origin);
    b.for_each(jobs, [&](std::vector<Var> values) {
      Message message(std::move(values));
      const Var share = message.next();
      const std::vector<Var> part = message.next(rows.size());
      assign_all(state, message.rest(), origin);
      const Var mean = loss(part)[0];
      const std::vector<Var> found = gradients({mean}, {share}, parameters_);
      send_copies(replies, joined(joined({mean * share}, found), buffers_), origin);
    });
  };
  const auto no_channels = [&](const std::vector<Type>& elements) {
    return b.apply_all("sequence_empty", {}, {}, {Type::list(Type::channel(elements))})[0];
  };
  jobs_ = no_channels(job).named("replica_jobs");
  replies_ = no_channels(reply).named("replica_replies");
  b.repeat(checked_range(b, options.replicas, "the number of replicas", 1, {}, origin), [&] {
    const Var jobs = b.channel(job, 1).named("jobs");
    const Var replies = b.channel(reply, 1).named("replies");
    apply_to({jobs_}, "sequence_insert", {jobs_, jobs});
    apply_to({replies_}, "sequence_insert", {replies_, replies});
    b.go("replica", [&] { replica(jobs, replies); });
  });
}

TrainingStep DataParallel::step(const std::vector<Var>& batch, Origin origin) const {
  using namespace parallel;
  Builder& b = jobs_.builder();
  const OriginScope at_caller(b, origin);
  const DType dtype = jobs_.type().elements()[0].elements()[0].dtype();
  const Split split(batch, apply("sequence_length", {jobs_}), origin);
  b.repeat(split.parts(), [&](Var i) {
    send_copies(apply("sequence_at", {jobs_, i}).named("jobs"),
                joined(joined(split.part(i, dtype), parameters_), buffers_), origin);
  });
  const Sums sums(b, joined({b.var(0, dtype)}, parameters_), origin);
  b.repeat(split.parts(), [&](Var i) {
    Message reply(b.recv_all(apply("sequence_at", {replies_, i}).named("replies")));
    sums.add(i, reply.next(sums.values().size()));
    if (!buffers_.empty()) b.if_else(i == 0, [&] { assign_all(buffers_, reply.rest(), origin); });
  });
  Message total(sums.values());
  return {total.next(), total.rest()};
}

void DataParallel::stop(Origin origin) const {
  Builder& b = jobs_.builder();
  const OriginScope at_caller(b, origin);
  b.repeat(apply("sequence_length", {jobs_}),
           [&](Var i) { b.close(apply("sequence_at", {jobs_, i})); });
}

}  // namespace sluice
