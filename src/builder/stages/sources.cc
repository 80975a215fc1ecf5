// Streams that start from tensors, a channel or the user's own block.
#include "builder/core/draft.h"
#include "builder/stages/body.h"
#include "builder/stages/emit.h"
#include "program/emitter.h"
#include "sluice/ops.h"

namespace sluice {
namespace {

StreamBody source_over(const std::vector<Var>& tensors, Origin origin) {
  if (tensors.empty()) refuse_at(origin, "a stream needs at least one tensor");
  return {.builder = &tensors[0].builder(), .types = row_types(types_of(tensors), origin)};
}

Var permuted(const Var& order, const Operand& shard, const std::vector<Operand>& keys) {
  std::vector<Operand> args{apply("row_count", {order}), shard};
  for (const Operand& key : keys) args.push_back(key);
  return apply("gather", {order, order.builder().apply("random_permutation", args)});
}

// A loader takes its shard before any shuffle, so that ranks with other seeds share no row either.
Var arranged_rows(const Var& rows, const RowArrangement& arrangement,
                  const std::vector<Operand>* own_shuffle) {
  const Var count = size(rows, 0);
  Var order = slice(rows, 0, arrangement.shard, count, arrangement.shards);
  if (arrangement.shuffle || own_shuffle != nullptr) {
    order =
        permuted(order, arrangement.shard, arrangement.shuffle ? arrangement.epoch : *own_shuffle);
  }
  return arrangement.equal_shards ? slice(order, 0, 0, count / arrangement.shards) : order;
}

std::pair<Var, Var> checked_shard(Builder& b, const Shard& shard, Origin origin) {
  const Var count = checked_range(b, shard.count, "the number of shards", 1, {}, origin);
  return {checked_range(b, shard.index, "the shard", 0, count - 1, origin), count};
}

Var shard_length(const std::vector<Var>& tensors, const Shard& shard, Origin origin) {
  const OriginScope at_caller(tensors[0].builder(), origin);
  const auto [index, count] = checked_shard(tensors[0].builder(), shard, origin);
  return (apply("row_count", as_operands(tensors)) - index + count - 1) / count;
}

// The numbers of the shard's rows, in the order of this pass.
Var row_order(const std::vector<Var>& tensors, const RowOptions& options, const Pass& pass,
              int64_t stage, Origin origin) {
  Builder& b = tensors[0].builder();
  const OriginScope at_caller(b, origin);
  const auto [shard, shards] = checked_shard(b, options.shard, origin);
  const Var order = b.apply("range", {shard, b.apply("row_count", as_operands(tensors)), shards});
  const std::vector<Operand> keys = pass.keys(stage);
  if (const std::optional<RowArrangement>& own = pass.arrangement) {
    return arranged_rows(order, *own, options.shuffle ? &keys : nullptr).named("order");
  }
  return (options.shuffle ? permuted(order, shard, keys) : order).named("order");
}

// `all` has an element for each of a source's items. Returns those that a resumed pass still needs.
Var still_wanted(const Var& all, const Var& rows, const Pass& pass) {
  const Var count = size(all, 0), wanted = pass.ask(count, rows);
  return concat({gather(all, slice(wanted, 0, 0, -1)), slice(all, 0, gather(wanted, -1), count)});
}

void send_batches(const std::vector<Var>& tensors, const Var& order, const BatchOptions& options,
                  const Pass& pass, const Var& output, Origin origin) {
  Builder& b = order.builder();
  const OriginScope at_caller(b, origin);
  const Var size = checked_range(b, options.size, "the batch size", 1, {}, origin);
  const Var left = b.var(apply("row_count", {order})).named("rows_left");
  const auto send_from = [&](const Var& first, const Var& count) {
    const Var picked = apply("gather", {order, b.apply("range", {first, first + count, 1})});
    send_item(output, apply("gather", {order, first}), gather_rows(tensors, picked, origin),
              origin);
  };
  if (pass.trail) {
    const Var batches = batch_count(left, size, options.last);
    const Var firsts = still_wanted(range(b, 0, batches), left, pass) * size;
    return b.repeat(apply("row_count", {firsts}), [&](Var i) {
      const Var first = gather(firsts, i);
      send_from(first, minimum(size, left - first));
    });
  }
  const Var first = b.var(0).named("first");
  const auto has_batch = [&] { return options.last == LastBatch::kDrop ? left >= size : left > 0; };
  b.while_loop(has_batch, [&] {
    const Var count = apply("min", {size, left});
    send_from(first, count);
    first.assign(first + count);
    left.assign(left - count);
  });
}

// Gives each message of `input` its position as an id.
Var number_messages(const StreamBody& stream, const Pass& pass, const Var& input, int capacity,
                    Origin origin) {
  return stream.start("number", capacity, origin, [&](const Var& output) {
    Builder& b = *stream.builder;
    if (!pass.trail) {
      return b.for_each_indexed(
          input, [&](const std::vector<Var>& message) { forward(output, message, origin); },
          origin);
    }
    const OriginScope at_caller(b, origin);
    b.for_each(input, [&](const std::vector<Var>& values) {
      const Var position = gather(pass.ask(), 0);
      b.if_else(position >= 0, [&] { send_item(output, position, values, origin); });
    });
  });
}

// A generator numbers its items as they come, so random numbers may give an id to another row.
void refuse_random_ops(const ir::Ops& generator, const std::string& place) {
  ir::walk(generator, [&](const ir::Op& op) {
    const bool draws = op.text.starts_with("random_") || op.text == "multinomial";
    if (op.kind != ir::Kind::kKernel || !draws) return;
    refuse_at(place,
              "this generator may yield other items in each loop, so a split would put them in "
              "both parts; shuffle or add noise after the split, or put at_epoch(0) before it",
              op.origin, "it draws random numbers here");
  });
}

}  // namespace

Stream rows(const std::vector<Var>& tensors, const RowOptions& options, Origin origin) {
  StreamBody stream = source_over(tensors, origin);
  if (options.shuffle) stream.lineage.repeats = Repeats::kIds;
  stream.is_of_rows = true;
  stream.length = [=] { return shard_length(tensors, options.shard, origin); };
  stream.open = [=, stage = stream.builder->unique_key()](const Pass& pass) {
    Builder& b = *stream.builder;
    const OriginScope at_caller(b, origin);
    return stream.start("rows", stream.slack, origin, [&](const Var& output) {
      Var order = row_order(tensors, options, pass, stage, origin);
      if (pass.trail) order = still_wanted(order, size(order, 0), pass.through(TrailKind::kRows));
      b.repeat(apply("row_count", {order}), [&](Var position) {
        const Var row = apply("row_view", {order, position}).named("row");
        send_item(output, row, view_rows(tensors, row, origin), origin);
      });
    });
  };
  return StreamBody::wrap(std::move(stream));
}

Stream batches(const std::vector<Var>& tensors, const BatchOptions& options, Origin origin) {
  StreamBody stream = source_over(tensors, origin);
  stream.types = stacked_types(stream.types, origin);
  stream.slack = StreamBody::kBatchSlack;
  stream.length = [=] {
    return batch_count(shard_length(tensors, options.shard, origin), options.size, options.last);
  };
  if (options.shuffle) stream.lineage.repeats = Repeats::kNothing;
  stream.open = [=, stage = stream.builder->unique_key()](const Pass& pass) {
    return stream.start("batches", stream.slack, origin, [&](const Var& output) {
      const Var order = row_order(tensors, {options.shuffle, options.shard}, pass, stage, origin);
      send_batches(tensors, order, options, pass.through(TrailKind::kRows), output, origin);
    });
  };
  return StreamBody::wrap(std::move(stream));
}

Stream Stream::generate(Builder& builder, std::vector<Type> types,
                        std::function<void(const Yield&)> body, std::string name, Origin origin) {
  return generated(
      builder, std::move(types), TrailKind::kGenerator,
      [body = std::move(body)](const Pass&, const Yield& yield) { body(yield); }, std::move(name),
      origin);
}

Stream generated(Builder& builder, std::vector<Type> types, TrailKind kind,
                 std::function<void(const Pass&, const Stream::Yield&)> body, std::string name,
                 Origin origin) {
  StreamBody stream{.builder = &builder, .types = std::move(types)};
  stream.open = [=, stage = builder.unique_key(), body = std::move(body),
                 name = std::move(name)](const Pass& reader) {
    const Pass pass = reader.through(kind);
    Builder& b = *stream.builder;
    const OriginScope at_caller(b, origin);
    const Var yielded = b.channel(stream.types).named(name + "_out");
    const Stream::Yield yield = [&](const std::vector<Operand>& values) {
      b.send(yielded, values, {.is_copy = true}, values.empty() ? origin : values[0].origin());
    };
    // The body has a block to itself, so that the channel is closed after a return_now() too.
    b.go(name + "_closer", [&] {
      b.scope([&] {
        b.go(name, [&] {
          Draft& draft = Draft::of(b);
          draft.with_random_keys(pass.keys(stage), [&] { body(pass, yield); });
          if (pass.is_split) refuse_random_ops(*draft.body().ops, draft.place(origin));
        });
      });
      b.close(yielded);
    });
    return number_messages(stream, pass, yielded, stream.slack, origin);
  };
  return StreamBody::wrap(std::move(stream));
}

Stream Stream::from(const Var& channel, Origin origin) {
  if (channel.type().kind() != Type::Kind::kChannel) {
    refuse_at(origin, "a stream cannot come from " + to_string(channel.type()));
  }
  StreamBody stream{.builder = &channel.builder(), .types = channel.type().elements()};
  stream.lineage.repeats = Repeats::kNothing;
  stream.open = [=](const Pass& pass) {
    return number_messages(stream, pass.unresumable("a channel"), channel, 0, origin);
  };
  return StreamBody::wrap(std::move(stream));
}

}  // namespace sluice
