// A request carries a lane number, which selects the channels that its replies come back on. So
// every message is plain tensors, and can cross to another rank. A client holds its lane until each
// shard has answered, and a lane has room for an answer from each, so a shard never waits for a
// client. Shards and lanes are both assigned to the ranks round-robin.
#include "sluice/parameter_server.h"

#include "base/fail.h"
#include "base/limits.h"
#include "builder/parallel/parts.h"
#include "builder/parallel/ranks.h"
#include "kernels/sparse/row.h"
#include "kernels/sparse/settings.h"
#include "program/emitter.h"
#include "sluice/ops.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

Var list_item(const Var& list, const Operand& position) {
  return apply("sequence_at", {list, position});
}

Var checked_count(Builder& b, const Operand& given, std::string_view what, Origin origin) {
  const bool is_whole =
      given.is_number() ? std::holds_alternative<int64_t>(given.number())
                        : given.var().type().is_scalar() && is_integer(given.var().type().dtype());
  if (!is_whole) refuse_at(origin, fmt::format("the number of {} must be an integer scalar", what));
  const Var count = b.apply("cast", {given}, {{"to", DType::kInt64}}).named(what);
  b.if_else(count < 1 || count > limits::kShards, [&] {
    b.fail(fmt::format("a parameter server's number of {} must be 1 to {}", what, limits::kShards));
  });
  return count;
}

Var flat_keys(const Var& keys, Origin origin) {
  if (!keys.type().is_tensor() || !is_integer(keys.type().dtype())) {
    refuse_at(origin, fmt::format("the keys are {}, but must be integers", to_string(keys.type())));
  }
  return reshape(cast<int64_t>(keys), {-1}, origin);
}

// The sizes of `keys`, as numbers where they are known, and then `floats`.
std::vector<Operand> sizes_per_key(const Var& keys, int64_t floats, Origin origin) {
  const Shape shape = keys.type().shape();
  std::vector<Operand> sizes;
  sizes.reserve(shape.rank() + 1);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    sizes.push_back(shape[axis] >= 0 ? Operand(shape[axis]) : Operand(size(keys, axis, origin)));
  }
  sizes.emplace_back(floats);
  return sizes;
}

Attributes checked_accessor(const SparseAccessor& accessor, Origin origin) {
  try {
    return accessor_attributes(accessor);
  } catch (const Error& error) {
    refuse_at(origin, error.what());
  }
}

}  // namespace

class ParameterServer::Wiring {
 public:
  using Mailboxes = parallel::Mailboxes;

  Wiring(Builder& builder, const SparseAccessor& accessor, const ParameterServerOptions& options,
         Origin origin)
      : b(builder),
        attributes(checked_accessor(accessor, origin)),
        width(accessor.width),
        ranks(b, options.placement, "parameter_server", origin),
        shards(agreed_count(options.shards, "shards", origin)),
        own_lanes(agreed_count(options.requests, "requests", origin)),
        lanes(own_lanes * ranks.count()),
        free_lanes(b.channel({DType::kInt64}, own_lanes).named("free_lanes")),
        pulls(requests({kKeys, DType::kBool}, "pull", origin)),
        pushes(requests({kKeys, kFloats}, "push", origin)),
        counts(requests({DType::kBool}, "count", origin)),
        exports(requests({DType::kInt64}, "export", origin)),
        imports(requests({kKeys, kFloats, kFlags}, "import", origin)),
        pulled(ranks, "pulled", {DType::kInt64, kFloats}, lanes, shards, origin),
        counted(ranks, "counted", {DType::kInt64}, lanes, shards, origin),
        exported(ranks, "exported", {kKeys, kFloats, kFlags}, lanes, shards, origin),
        done(ranks, "done", {}, lanes, shards, origin) {}

  void start() const {
    b.repeat(own_lanes, [&](Var i) { b.send(free_lanes, {i * ranks.count() + ranks.own()}); });
    const std::vector<Operand> random_keys = b.random_keys();
    b.repeat(shards, [&](Var shard) {
      const auto run = [&] {
        serve(shard, b.apply("sparse_table", random_keys, attributes).named("table"));
      };
      ranks.on(shard % ranks.count(), [&] { b.go("shard", run); });
    });
  }

  // Sends each shard what `request(shard)` returns, then runs `take` on a reply from each.
  void ask_all(const Mailboxes& requests, const Function& request, const Mailboxes& replies,
               const Function& take, Origin origin) const {
    const Var lane = b.recv(free_lanes).named("lane");
    b.repeat(shards, [&](Var shard) {
      requests.post(shard, parallel::joined({lane}, request({shard})), origin);
    });
    const Var inbox = replies.inbox(lane);
    b.repeat(shards, [&] { take(b.recv_all(inbox)); });
    b.send(free_lanes, {lane});
  }

  // Gives each shard the rows of `columns` whose key, in the first column, belongs to it.
  void distribute(const Mailboxes& requests, const std::vector<Var>& columns, Origin origin) const {
    const Var positions = apply("sparse_partition", {columns[0], shards});
    const auto share = [&](Var shard) {
      const Var own = list_item(positions, shard);
      std::vector<Var> parts;
      parts.reserve(columns.size());
      for (const Var& column : columns) parts.push_back(gather(column, own));
      return parts;
    };
    ask_all(requests, share, done, {}, origin);
  }

  // The rows that all shards have, or that they delete if `shrink`.
  Var count_rows(bool shrink, Origin origin) const {
    const Var total = b.var(0);
    ask_all(
        counts, [&](Var /*shard*/) { return b.constant(shrink); }, counted,
        [&](Var count) { total.assign(total + count); }, origin);
    return apply("assign", {total});
  }

  inline static const Type kKeys{DType::kInt64, {-1}};
  inline static const Type kFloats{DType::kFloat32, {-1, -1}};
  inline static const Type kFlags{DType::kBool, {-1}};

  Builder& b;
  const Attributes attributes;
  const int64_t width;
  const parallel::Ranks ranks;
  const Var shards;
  const Var own_lanes;
  const Var lanes;  // Of all ranks.
  const Var free_lanes;
  // With a box for each shard.
  const Mailboxes pulls, pushes, counts, exports, imports;
  // With a box for each lane.
  const Mailboxes pulled, counted, exported, done;

 private:
  Var agreed_count(const Operand& given, std::string_view what, Origin origin) const {
    Var count = checked_count(b, given, what, origin);
    ranks.check_same(count, fmt::format("a parameter server's number of {}", what), origin);
    return count;
  }

  Mailboxes requests(const std::vector<Type>& elements, const std::string& name,
                     Origin origin) const {
    return {ranks, name, parallel::joined({DType::kInt64}, elements), shards, lanes, origin};
  }

  // `answer` takes a request's values after the lane, and returns those of the reply. The request
  // of a client that was cancelled may be served after stop(), when its reply has nowhere to go.
  Case serving(const Mailboxes& requests, const Var& shard, const Mailboxes& replies,
               const Function& answer) const {
    const auto reply = [this, &replies, answer](const std::vector<Var>& message) {
      b.if_else(!message[0], [&] { b.break_loop(); });
      replies.try_post(message[1], answer(all_but_first(message, 2)));
    };
    return Case::try_recv(requests.inbox(shard), reply);
  }

  void serve(const Var& shard, const Var& table) const {
    const std::vector<Case> cases{
        serving(pulls, shard, pulled,
                [&](Var keys, Var create) {
                  return std::vector{shard, apply("sparse_pull", {table, keys, create})};
                }),
        serving(pushes, shard, done,
                [&](Var keys, Var records) { apply_all("sparse_push", {table, keys, records}); }),
        serving(counts, shard, counted,
                [&](Var shrink) {
                  const Var count = b.var(0);
                  b.if_else(
                      shrink, [&] { count.assign(apply("sparse_shrink", {table})); },
                      [&] { count.assign(apply("sparse_size", {table})); });
                  return Var(count);
                }),
        serving(exports, shard, exported,
                [&](Var mode) { return apply_all("sparse_export", {table, mode}); }),
        serving(imports, shard, done,
                [&](Var keys, Var rows, Var embedded) {
                  apply_all("sparse_import", {table, keys, rows, embedded});
                }),
    };
    b.loop([&] { b.select(cases); });
  }
};

ParameterServer::ParameterServer(Builder& builder, const SparseAccessor& accessor,
                                 const ParameterServerOptions& options, Origin origin) {
  const OriginScope scope(builder, origin);
  wiring_ = std::make_shared<Wiring>(builder, accessor, options, origin);
  wiring_->start();
}

PulledRows ParameterServer::pull(const Var& keys, PullOptions options, Origin origin) const {
  const Wiring& w = *wiring_;
  const OriginScope scope(w.b, origin);
  const int64_t floats = RowRules::kPulledHead + w.width;
  const Var flat = flat_keys(keys, origin);
  const Var positions = apply("sparse_partition", {flat, w.shards});
  const Var records = w.b.var(fill(w.b, 0.0, {sluice::size(flat), floats})).named("records");
  w.ask_all(
      w.pulls,
      [&](Var shard) {
        return std::vector{gather(flat, list_item(positions, shard)), w.b.constant(options.create)};
      },
      w.pulled,
      [&](Var shard, Var part) {
        apply_to({records}, "scatter_slices", {records, list_item(positions, shard), part});
      },
      origin);
  const Var shaped = reshape(stop_gradient(records), sizes_per_key(keys, floats, origin));
  const std::vector<Var> fields = split(shaped, {1, 1, 1, w.width}, -1);
  return {squeeze(fields[0], -1), squeeze(fields[1], -1), squeeze(fields[2], -1), fields[3]};
}

void ParameterServer::push(const Var& keys, const PushedRows& rows, Origin origin) const {
  const Wiring& w = *wiring_;
  const OriginScope scope(w.b, origin);
  const Var flat = flat_keys(keys, origin);
  const auto floats = [&](const Operand& given) {
    return w.b.apply("cast", {given}, {{"to", DType::kFloat32}});
  };
  const Var column = fill(w.b, 0.0, sizes_per_key(keys, 1, origin));
  std::vector<Var> fields;
  for (const Operand& given : {rows.slots, rows.shows, rows.clicks, rows.w_gradients}) {
    fields.push_back(apply("expand_like", {unsqueeze(floats(given), -1), column}));
  }
  const Var embedding = fill(w.b, 0.0, sizes_per_key(keys, w.width, origin));
  fields.push_back(apply("expand_like", {floats(rows.embedding_gradients), embedding}));
  w.distribute(w.pushes,
               {flat, reshape(concat(fields, -1), {-1, RowRules::kEmbeddingGradient + w.width})},
               origin);
}

Var ParameterServer::size(Origin origin) const {
  const OriginScope scope(wiring_->b, origin);
  return wiring_->count_rows(false, origin);
}

Var ParameterServer::shrink(Origin origin) const {
  const OriginScope scope(wiring_->b, origin);
  return wiring_->count_rows(true, origin);
}

Var ParameterServer::save(const Var& path, SparseSaveMode mode, Origin origin) const {
  const Wiring& w = *wiring_;
  const OriginScope scope(w.b, origin);
  std::vector<Var> lists;
  for (const Type& type : {Wiring::kKeys, Wiring::kFloats, Wiring::kFlags}) {
    lists.push_back(w.b.var(
        w.b.apply("sequence_empty", {}, {{"dtype", type.dtype()}, {"shape", type.shape()}})));
  }
  w.ask_all(
      w.exports, [&](Var /*shard*/) { return w.b.constant(static_cast<int>(mode)); }, w.exported,
      [&](const std::vector<Var>& parts) {
        for (size_t i = 0; i < lists.size(); ++i) {
          apply_to({lists[i]}, "sequence_insert", {lists[i], parts[i]});
        }
      },
      origin);
  std::vector<Operand> args{path};
  for (const Var& list : lists) args.emplace_back(apply("concat_from_sequence", {list}));
  apply_all("sparse_save", args, w.attributes);
  return sluice::size(args[1].var());
}

void ParameterServer::load(const Var& path, Origin origin) const {
  const Wiring& w = *wiring_;
  const OriginScope scope(w.b, origin);
  w.distribute(w.imports, apply_all("sparse_load", {path}, w.attributes), origin);
}

void ParameterServer::stop(Origin origin) const {
  const Wiring& w = *wiring_;
  const OriginScope scope(w.b, origin);
  w.ranks.wait_for_all("stop", origin);
  for (const parallel::Mailboxes* boxes : {&w.pulls, &w.pushes, &w.counts, &w.exports, &w.imports,
                                           &w.pulled, &w.counted, &w.exported, &w.done}) {
    boxes->close(origin);
  }
}

}  // namespace sluice
