#include "builder/stages/body.h"

#include <algorithm>

#include "builder/stages/emit.h"
#include "builder/stages/loader_kernels.h"
#include "sluice/ops.h"

namespace sluice {

std::vector<Operand> Pass::keys(int64_t stage) const {
  std::vector<Operand> all = epoch;
  all.emplace_back(stage);
  return all;
}

Pass Pass::through(TrailKind kind) const {
  Pass own = *this;
  if (!trail) return own;
  own.trail = std::ssize(loader->stages);
  loader->stages.push_back({kind, *trail});
  return own;
}

Pass Pass::unresumable(std::string_view stage) const {
  Pass own = *this;
  if (loader != nullptr) loader->obstacle = stage;
  own.trail.reset();
  return own;
}

int Pass::room_after(const StreamBody& stage) const {
  constexpr int64_t kLargeSampleElements = 65'536;
  constexpr int kLargeSampleSlack = 4;
  if (loader == nullptr) return stage.slack;
  if (stage.slack == StreamBody::kBatchSlack) return 0;
  const auto is_large = [](const Type& type) {
    return type.is_tensor() && type.shape().count() >= kLargeSampleElements;
  };
  return std::ranges::any_of(stage.types, is_large) ? kLargeSampleSlack : stage.slack;
}

// Line 0 means the origin of the previous op.
Var Pass::ask(const Operand& a, const Operand& b) const {
  return apply(kAskTrail, {loader->pass, *trail, a, b}, {}, Origin("", 0));
}

void note_verdict(const Pass& pass, const Var& is_kept) {
  if (pass.trail) pass.ask(cast<int64_t>(is_kept, Origin("", 0)));
}

Var StreamBody::start(std::string_view name, const Operand& capacity, Origin origin,
                      FunctionRef<void(const Var&)> work) const {
  const Var output =
      builder->channel(message_types(types), capacity, origin).named(std::string(name) + "_out");
  const auto block = [&] {
    work(output);
    builder->close(output, origin);
  };
  builder->go(name, block, origin);
  return output;
}

void StreamBody::within_scope(Origin origin, FunctionRef<void()> work) const {
  builder->scope([&] { work(); }, {.cancel = true}, origin);
  for (const SharedVar& tap : taps) builder->try_close(*tap, origin);
}

void StreamBody::run(Origin origin, FunctionRef<void(const Pass&)> work) const {
  Builder& b = *builder;
  const OriginScope at_caller(b, origin);
  Pass pass{.epoch = b.random_keys()};
  const auto run_pass = [&] { within_scope(origin, [&] { work(pass); }); };
  if (tallies.empty()) return run_pass();

  // The counters stand outside the pass's scope, so that they can still report after a break.
  const auto run_and_count = [&] {
    std::vector<Var> totals;
    for (const SharedVar& tally : tallies) {
      const Var& skips = pass.skips.emplace(tally, b.channel({}).named("skips")).first->second;
      const Var& total = totals.emplace_back(b.channel({DType::kInt64}).named("skip_total"));
      b.go("count_skips", [&] {
        const Var count = b.var(0);
        b.for_each(skips, [&] { count.assign(count + 1); });
        b.send(total, {count});
      });
    }
    run_pass();
    for (size_t i = 0; i < tallies.size(); ++i) {
      b.close(pass.skips.at(tallies[i]));
      tallies[i]->assign(*tallies[i] + b.recv(totals[i]));
    }
  };
  b.scope(run_and_count, {.cancel = true});
}

void StreamBody::inherit(const StreamBody& source) {
  const auto add_new = [](std::vector<SharedVar>& own, const std::vector<SharedVar>& others) {
    for (const SharedVar& other : others) {
      if (std::ranges::count(own, other) == 0) own.push_back(other);
    }
  };
  add_new(tallies, source.tallies);
  add_new(taps, source.taps);
  slack = std::min(slack, source.slack);
  lineage.repeats = std::min(lineage.repeats, source.lineage.repeats);
  lineage.splits = std::max(lineage.splits, source.lineage.splits);
  lineage.gaps.insert(source.lineage.gaps.begin(), source.lineage.gaps.end());
}

Var batch_count(const Var& items, const Operand& size, LastBatch last) {
  const Var checked = checked_range(items.builder(), size, "the batch size", 1, {}, size.origin());
  return (last == LastBatch::kDrop ? items : items + checked - 1) / checked;
}

Stream with_lineage(const Stream& stream, Lineage lineage) {
  StreamBody body = StreamBody::of(stream);
  body.lineage = std::move(lineage);
  return StreamBody::wrap(std::move(body));
}

Stream add_stage(const Stream& source, std::string name, TrailKind kind, std::vector<Type> types,
                 int slack, Origin origin, StreamBody::Work work) {
  StreamBody stage = StreamBody::of(source).with_types(std::move(types));
  stage.slack = slack;
  if (kind != TrailKind::kShuffle) stage.length = nullptr;
  stage.is_of_rows &= kind != TrailKind::kBatch && kind != TrailKind::kUnbatch;
  stage.open = [source, stage, name = std::move(name), kind, origin,
                work = std::move(work)](const Pass& reader) {
    const Pass pass = reader.through(kind);
    const Var input = StreamBody::of(source).open(pass);
    return stage.start(name, pass.room_after(stage), origin,
                       [&](const Var& output) { work(pass, input, output); });
  };
  return StreamBody::wrap(std::move(stage));
}

std::vector<Type> message_types(const std::vector<Type>& types) {
  std::vector<Type> elements{DType::kInt64};
  elements.insert(elements.end(), types.begin(), types.end());
  return elements;
}

// Sends are copies, because a value may be an outer variable or stand twice in a message. The
// compiler moves those that are not used again.
void send_item(const Var& channel, const Operand& id, const std::vector<Var>& values,
               Origin origin) {
  std::vector<Operand> message{id};
  for (const Var& value : values) message.emplace_back(value, origin);
  channel.builder().send(channel, message, {.is_copy = true}, origin);
}

void forward(const Var& channel, const std::vector<Var>& message, Origin origin) {
  send_item(channel, message[0], all_but_first(message), origin);
}

void for_each_item(const Var& channel, Origin origin,
                   FunctionRef<void(const Var&, const std::vector<Var>&)> body) {
  const auto split = [&](const std::vector<Var>& message) {
    body(message[0], all_but_first(message));
  };
  channel.builder().for_each(channel, split, origin);
}

}  // namespace sluice
