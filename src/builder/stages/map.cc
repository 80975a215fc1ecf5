// The stages that run the user's function on each item.
#include "base/limits.h"
#include "builder/core/emitted.h"
#include "builder/stages/attempt.h"
#include "builder/stages/body.h"
#include "builder/stages/emit.h"
#include "builder/stages/loader_kernels.h"
#include "program/emitter.h"

namespace sluice {
namespace {

std::vector<Var> call_for_item(const Function& function, const Pass& pass, int64_t stage,
                               const Var& id, const std::vector<Var>& values, Origin origin) {
  Builder& b = id.builder();
  if (pass.loader != nullptr) {
    std::vector<Operand> item{id};
    for (const Var& value : values) {
      if (value.type().is_scalar()) item.emplace_back(value);
    }
    b.apply_all(kWorkOnItem, item, {}, {}, origin);
  }
  std::vector<Operand> keys = pass.keys(stage);
  keys.emplace_back(id);
  std::optional<std::vector<Var>> results;
  const building::EmittedOps emitted(Draft::of(b));
  Draft::of(b).with_random_keys(keys, [&] { results.emplace(function(values)); });
  if (pass.loader != nullptr) {
    if (emitted.keep_state(values))
      pass.loader->obstacle = "a stage that writes to an outer variable";
    b.apply_all(kWorkOnItem, {}, {}, {}, origin);
  }
  return std::move(*results);
}

class MapStage {
 public:
  MapStage(StreamBody stream, const Function& function, const MapOptions& options, Origin origin)
      : stream_(std::move(stream)),
        function_(function),
        options_(options),
        key_(stream_.builder->unique_key()),
        origin_(origin) {}

  Var start(const Pass& pass, const Var& input) const {
    const Operand asked = pass.map_takes_workers ? pass.loader->workers : options_.workers;
    const bool alone = asked.is_number() && asked.number() == Operand::Number(int64_t{1});
    const std::string name = alone ? options_.name : options_.name + "_pool";
    return stream_.start(name, pass.room_after(stream_), origin_, [&](const Var& output) {
      if (alone) return work(pass, input, output);
      const Var workers = checked_range(*stream_.builder, asked, "the number of workers", 1,
                                        limits::kStageWorkers, origin_);
      if (options_.ordered) return run_in_turns(pass, workers, input, output);
      run_as_ready(pass, workers, input, output);
    });
  }

 private:
  void work(const Pass& pass, const Var& input, const Var& output) const {
    for_each_item(input, origin_, [&](const Var& id, const std::vector<Var>& values) {
      send_item(output, id, call_for_item(function_, pass, key_, id, values, origin_), origin_);
    });
  }

  void run_as_ready(const Pass& pass, const Var& workers, const Var& input,
                    const Var& output) const {
    Builder& b = *stream_.builder;
    const OriginScope at_caller(b, origin_);
    b.scope([&] {
      b.repeat(workers, [&] { b.go(options_.name, [&] { work(pass, input, output); }); });
    });
  }

  // Items are dealt to the workers' lanes round-robin and collected in the same order. That keeps
  // their order with no buffer for sorting, which one slow item could grow without bound.
  void run_in_turns(const Pass& pass, const Var& workers, const Var& input,
                    const Var& output) const {
    Builder& b = *stream_.builder;
    const OriginScope at_caller(b, origin_);
    const Tuples inlets(b, {input.type()}, origin_);
    const Tuples outlets(b, {output.type()}, origin_);
    b.repeat(workers, [&] {
      const Var inlet = b.channel(input.type().elements(), stream_.slack).named("lane");
      inlets.append({inlet});
      outlets.append({stream_.start(options_.name, std::max(pass.room_after(stream_), 1), origin_,
                                    [&](const Var& outlet) { work(pass, inlet, outlet); })});
    });
    b.go(options_.name + "_dealer", [&] {
      b.for_each_indexed(input, [&](const std::vector<Var>& numbered) {
        forward(inlets.at(numbered[0] % workers)[0], all_but_first(numbered), origin_);
      });
      b.repeat(workers, [&](Var lane) { b.close(inlets.at(lane)[0]); });
    });
    const Var turn = b.var(0).named("turn");
    b.loop([&] {
      const Attempt next = b.try_recv(outlets.at(turn)[0]);
      b.if_else(!next.ok, [&] { b.break_loop(); });
      forward(output, next.values, origin_);
      turn.assign((turn + 1) % workers);
    });
  }

  StreamBody stream_;
  Function function_;
  MapOptions options_;
  int64_t key_;
  Origin origin_;
};

Stream mapped(const Stream& source, const Function& function, std::vector<Type> types,
              const MapOptions& options, Origin origin) {
  StreamBody stream = StreamBody::of(source).with_types(std::move(types));
  if (!options.ordered) stream.lineage = stream.lineage.unordered();
  stream.open = [source, stage = MapStage(stream, function, options, origin),
                 is_ordered = options.ordered](const Pass& pass) {
    Pass before = is_ordered ? pass : pass.unresumable("an unordered map");
    before.map_takes_workers = false;
    return stage.start(pass, StreamBody::of(source).open(before));
  };
  return StreamBody::wrap(std::move(stream));
}

// A failed item keeps its place in the order, as zeros with a flag, and is dropped by a stage of
// its own.
Stream mapped_skipping(const Stream& source, const Function& function,
                       const std::vector<Type>& types, const MapOptions& options, Origin origin) {
  Builder& b = *StreamBody::of(source).builder;
  if (options.skipped.type() != DType::kInt64) {
    refuse_at(origin, "skipped must be INT64, but is " + to_string(options.skipped.type()));
  }
  const auto flagged = [&b, function, types, origin,
                        name = options.name + "_item"](const std::vector<Var>& values) {
    Attempt outcome = attempt(b, name, types, [&] { return function(values); }, origin);
    outcome.values.push_back(outcome.ok);
    return outcome.values;
  };
  std::vector<Type> flagged_types = types;
  flagged_types.emplace_back(DType::kBool);
  StreamBody all = StreamBody::of(mapped(source, flagged, flagged_types, options, origin));
  const SharedVar tally = all.tallies.emplace_back(std::make_shared<const Var>(options.skipped));
  const int slack = all.slack;
  all.lineage = all.lineage.unordered();
  all.lineage.gaps.insert(tally);

  const auto drop_failed = [&b, tally, origin](const Pass& pass, const Var& in, const Var& out) {
    const OriginScope at_caller(b, origin);
    for_each_item(in, origin, [&](const Var& id, const std::vector<Var>& values) {
      note_verdict(pass, values.back());
      b.if_else(
          values.back(), [&] { send_item(out, id, {values.begin(), values.end() - 1}, origin); },
          [&] { b.send(pass.skips.at(tally)); });
    });
  };
  return add_stage(StreamBody::wrap(std::move(all)), "skip", TrailKind::kFilter, types, slack,
                   origin, drop_failed);
}

}  // namespace

Stream Stream::map(const Function& function, const MapOptions& options, Origin origin) const {
  const std::vector<Type> results = body_->builder->result_types(function, types(), origin);
  if (results.empty()) refuse_at(origin, "the function of a map must return at least one Var");
  if (options.skipped.has_value())
    return mapped_skipping(*this, function, results, options, origin);
  return mapped(*this, function, results, options, origin);
}

std::vector<Var> map_rows(const std::vector<Var>& tensors, const Function& function,
                          Origin origin) {
  if (tensors.empty()) refuse_at(origin, "there must be at least one tensor to take rows of");
  Builder& b = tensors[0].builder();
  const OriginScope at_caller(b, origin);
  const Tuples results(b, b.result_types(function, row_types(types_of(tensors), origin)), origin);
  b.repeat(b.apply("row_count", as_operands(tensors)),
           [&](Var index) { results.append(function(view_rows(tensors, index, origin))); });
  return results.stack();
}

Stream Stream::filter(const Function& keep, Origin origin) const {
  Builder& b = *body_->builder;
  const std::vector<Type> verdict = b.result_types(keep, types(), origin);
  if (verdict != std::vector<Type>{DType::kBool}) {
    refuse_at(origin, "a filter must return one BOOL scalar, not " + describe_types(verdict));
  }
  const auto work = [&b, keep, origin, stage = b.unique_key()](const Pass& pass, const Var& input,
                                                               const Var& output) {
    for_each_item(input, origin, [&](const Var& id, const std::vector<Var>& values) {
      const Var is_kept = call_for_item(keep, pass, stage, id, values, origin)[0];
      note_verdict(pass, is_kept);
      b.if_else({is_kept, origin}, [&] { send_item(output, id, values, origin); });
    });
  };
  return with_lineage(
      add_stage(*this, "filter", TrailKind::kFilter, types(), body_->slack, origin, work),
      body_->lineage.unordered());
}

}  // namespace sluice
