// Loops over a stream, and the stages that regroup its items without looking at them.
#include "sluice/stream.h"

#include "base/limits.h"
#include "builder/stages/body.h"
#include "builder/stages/emit.h"
#include "program/emitter.h"
#include "sluice/ops.h"

namespace sluice {
namespace {

constexpr const char* kTakenCount = "the number of items to take";

// A resumed shuffle is first sent items that it has had before. It gives some again, for a later
// shuffle's buffer, and the others go back in their slots.
void refill_shuffle(const Pass& pass, const Tuples& held, const Var& count, const Var& input,
                    const Var& output, Origin origin) {
  Builder& b = input.builder();
  const Var again = pass.ask(int64_t{kItemsToGiveAgain}), slots = pass.ask(int64_t{kItemsInSlots});
  const Tuples earlier(b, input.type().elements(), origin);
  count.assign(size(slots, 0));
  b.repeat(size(again, 0) + count, [&] {
    const Attempt next = b.try_recv(input);
    b.if_else(!next.ok,
              [&] { b.fail("the stream has fewer items than when the state was saved"); });
    earlier.append(next.values);
  });
  b.repeat(size(again, 0), [&](Var i) { forward(output, earlier.at(gather(again, i)), origin); });
  b.repeat(count, [&](Var i) { held.append(earlier.at(gather(slots, i))); });
}

void shuffle_items(const Operand& limit, const Pass& pass, int64_t stage, const Var& input,
                   const Var& output, Origin origin) {
  Builder& b = input.builder();
  const OriginScope at_caller(b, origin);
  const Var size = checked_range(b, limit, "the size of the shuffle buffer", 1, {}, origin);
  const Tuples held(b, input.type().elements(), origin);
  const Var count = b.var(0).named("held_count");
  const Var draws = b.var(0).named("draws");
  if (pass.trail) {
    refill_shuffle(pass, held, count, input, output, origin);
    draws.assign(gather(pass.ask(int64_t{kDrawsMade}), 0));
  }
  const auto send_one_in_place_of = [&](const std::vector<Var>& message, bool has_ended) {
    std::vector<Operand> args{count, draws};
    for (const Operand& key : pass.keys(stage)) args.push_back(key);
    const Var slot = b.apply("random_index", args);
    if (pass.trail) pass.ask(slot, has_ended ? -count : count);
    forward(output, held.exchange(slot, message), origin);
    draws.assign(draws + 1);
  };
  b.for_each(input, [&](const std::vector<Var>& message) {
    const auto hold = [&] {
      held.append(message);
      count.assign(count + 1);
    };
    b.if_else(count < size, hold, [&] { send_one_in_place_of(message, false); });
  });
  b.repeat(count, [&] {
    send_one_in_place_of(held.at(-1), true);
    held.drop_last();
    count.assign(count - 1);
  });
}

void batch_items(const Operand& limit, LastBatch last, const Pass& pass, const Var& input,
                 const Var& output, Origin origin) {
  Builder& b = input.builder();
  const OriginScope at_caller(b, origin);
  const Var size = checked_range(b, limit, "the batch size", 1, {}, origin);
  if (pass.trail) pass.ask(size);
  const Tuples held(b, all_but_first(input.type().elements()), origin);
  const Var count = b.var(0).named("held_count");
  const Var last_id = b.var(0).named("last_id");
  const auto flush = [&] {
    const std::vector<Var> stacked = held.stack();
    held.clear();
    count.assign(0);
    send_item(output, last_id, stacked, origin);
  };
  for_each_item(input, origin, [&](const Var& id, const std::vector<Var>& values) {
    held.append(values);
    last_id.assign(id);
    count.assign(count + 1);
    b.if_else(count == size, flush);
  });
  if (last == LastBatch::kKeep) b.if_else(count > 0, flush);
}

void unbatch_items(const Pass& pass, const Var& input, const Var& output, Origin origin) {
  // Spreads the batches' ids over all 64 bits, so that their rows' ids do not run into each other.
  constexpr int64_t kSpread = 0x4F1BBCDCBFA53E0B;
  Builder& b = input.builder();
  const OriginScope at_caller(b, origin);
  for_each_item(input, origin, [&](const Var& id, const std::vector<Var>& values) {
    const Var first_id = id * kSpread;
    const Var rows = b.apply("row_count", as_operands(values));
    const auto send_row = [&](const Var& row) {
      send_item(output, first_id + row, gather_rows(values, row, origin), origin);
    };
    if (!pass.trail) return b.repeat(rows, send_row);
    const Var wanted = pass.ask(rows);
    b.repeat(size(wanted, 0), [&](Var i) { send_row(gather(wanted, i)); });
  });
}

void take_items(const StreamBody& source, const Pass& pass, const Operand& limit, const Var& output,
                Origin origin) {
  Builder& b = *source.builder;
  const OriginScope at_caller(b, origin);
  const Var left = b.var(checked_range(b, limit, kTakenCount, 0, {}, origin));
  if (pass.trail) left.assign(gather(pass.ask(left), 0));
  const auto pass_on = [&](const std::vector<Var>& message) {
    forward(output, message, origin);
    left.assign(left - 1);
    b.if_else(left == 0, [&] { b.break_loop(); });
  };
  source.within_scope(
      origin, [&] { b.if_else(left > 0, [&] { b.for_each(source.open(pass), pass_on); }); });
}

}  // namespace

const std::vector<Type>& Stream::types() const { return body_->types; }

Stream Stream::shuffle(const Operand& size, Origin origin) const {
  const int64_t stage = body_->builder->unique_key();
  const auto work = [=](const Pass& pass, const Var& input, const Var& output) {
    shuffle_items(size, pass, stage, input, output, origin);
  };
  Lineage lineage = body_->lineage.unordered();
  lineage.gaps.clear();  // No position means anything from here on.
  return with_lineage(
      add_stage(*this, "shuffle", TrailKind::kShuffle, types(), body_->slack, origin, work),
      lineage);
}

Stream Stream::batch(const Operand& size, LastBatch last, Origin origin) const {
  const auto work = [=](const Pass& pass, const Var& input, const Var& output) {
    batch_items(size, last, pass, input, output, origin);
  };
  StreamBody batches =
      StreamBody::of(add_stage(*this, "batch", TrailKind::kBatch, stacked_types(types(), origin),
                               StreamBody::kBatchSlack, origin, work));
  batches.lineage = body_->lineage.grouped();
  if (body_->length)
    batches.length = [=, items = body_->length] { return batch_count(items(), size, last); };
  return StreamBody::wrap(std::move(batches));
}

Stream Stream::unbatch(Origin origin) const {
  return add_stage(*this, "unbatch", TrailKind::kUnbatch, row_types(types(), origin),
                   StreamBody::kSampleSlack, origin,
                   [=](const Pass& pass, const Var& input, const Var& output) {
                     unbatch_items(pass, input, output, origin);
                   });
}

Stream Stream::prefetch(const Operand& count, Origin origin) const {
  StreamBody stream = body_->with_types(types());
  stream.open = [=, source = body_](const Pass& pass) {
    Builder& b = *stream.builder;
    const Var capacity = checked_range(b, count, "the number of items to prefetch", 0,
                                       limits::kChannelCapacity, origin);
    const Var input = source->open(pass);
    return stream.start("prefetch", capacity, origin, [&](const Var& output) {
      b.for_each(
          input, [&](const std::vector<Var>& message) { forward(output, message, origin); },
          origin);
    });
  };
  return StreamBody::wrap(std::move(stream));
}

Stream Stream::take(const Operand& count, Origin origin) const {
  StreamBody stream = body_->with_types(types());
  stream.is_of_rows = false;
  if (body_->length) {
    stream.length = [=, all = body_->length, &b = *body_->builder] {
      return minimum(all(), checked_range(b, count, kTakenCount, 0, {}, origin));
    };
  }
  stream.open = [=, source = body_](const Pass& pass) {
    return stream.start("take", 0, origin, [&](const Var& output) {
      take_items(*source, pass.through(TrailKind::kTake), count, output, origin);
    });
  };
  return StreamBody::wrap(std::move(stream));
}

Stream Stream::at_epoch(const Operand& epoch, Origin origin) const {
  StreamBody stream = body_->with_types(types());
  stream.open = [=, source = body_](const Pass& pass) {
    const Var number = checked_range(*source->builder, epoch, "the epoch", 0, {}, origin);
    // No unique_key() is negative, so these keys are no other loop's.
    Pass fixed = pass;
    fixed.epoch = {-1, number};
    fixed.is_split = pass.is_split && !epoch.is_number();
    return source->open(fixed);
  };
  return StreamBody::wrap(std::move(stream));
}

void Stream::for_each(const Function& body, Origin origin) const {
  Builder& b = *body_->builder;
  const auto take_item = [&](const Var&, const std::vector<Var>& values) {
    body(body.arity() == 0 ? std::vector<Var>() : values);
  };
  body_->run(origin, [&](const Pass& pass) {
    const Var items = body_->open(pass);
    // Without this scope, blocks that the body starts would be cancelled along with the stages.
    b.scope([&] { for_each_item(items, origin, take_item); }, {}, origin);
  });
}

}  // namespace sluice
