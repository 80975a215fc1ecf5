#include "builder/stages/loader.h"

#include "base/fail.h"
#include "base/text.h"
#include "builder/core/draft.h"
#include "builder/stages/body.h"
#include "builder/stages/emit.h"
#include "builder/stages/loader_kernels.h"
#include "sluice/ops.h"

namespace sluice {
namespace {

constexpr const char* kItemsParam = "loader.items";
constexpr const char* kEpochParam = "loader.epoch";
constexpr const char* kWorkersParam = "loader.workers";
constexpr const char* kPassParam = "loader.pass";

using TrailedStages = std::vector<LoaderPlan::Stage>;

Stream with_changed_pass(const Stream& stream, std::function<void(Pass&)> change) {
  StreamBody body = StreamBody::of(stream);
  body.open = [open = body.open, change = std::move(change)](Pass pass) {
    change(pass);
    return open(pass);
  };
  return StreamBody::wrap(std::move(body));
}

Stream shard_of_items(const Stream& stream, const detail::Arrangement& arrangement, Origin origin) {
  const auto work = [=](const Pass& pass, const Var& input, const Var& output) {
    Builder& b = input.builder();
    const OriginScope at_caller(b, origin);
    b.for_each(input, [&](const std::vector<Var>& message) {
      b.if_else(gather(pass.ask(arrangement.shard, arrangement.shards), 0) != 0,
                [&] { forward(output, message, origin); });
    });
  };
  return add_stage(stream, "shard", TrailKind::kShard, stream.types(), StreamBody::of(stream).slack,
                   origin, work);
}

// Puts back what emitting a loader's loop changes in a builder.
class DraftAsItWas {
 public:
  explicit DraftAsItWas(Draft& draft)
      : draft_(draft),
        main_(*draft.body().block),
        kernels_(draft.kernels),
        added_kernels_(draft.added_kernels),
        ops_(main_.ops.size()),
        params_(main_.params.size()),
        blocks_(draft.blocks().size()),
        next_key_(draft.next_key) {}
  DraftAsItWas(const DraftAsItWas&) = delete;
  DraftAsItWas& operator=(const DraftAsItWas&) = delete;
  ~DraftAsItWas() {
    main_.ops.resize(ops_);
    main_.drop_params_from(params_);
    draft_.drop_blocks_from(blocks_);
    draft_.kernels = kernels_;
    draft_.added_kernels = std::move(added_kernels_);
    draft_.next_key = next_key_;
  }

 private:
  Draft& draft_;
  building::Block& main_;
  const std::shared_ptr<const Registry> kernels_;
  decltype(Draft::added_kernels) added_kernels_;
  const size_t ops_, params_, blocks_;
  const int64_t next_key_;
};

std::string describe_stages(const auto& stages, const auto& name) {
  std::vector<std::string> names;
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage)
    names.emplace_back(name(*stage));
  return join(names);
}

}  // namespace

Stream detail::arranged(const Stream& stream, const Arrangement& arrangement, Origin origin) {
  const StreamBody& whole = StreamBody::of(stream);
  if (arrangement.shuffle && !whole.is_of_rows) {
    refuse_at(origin,
              "a loader can shuffle only a stream that is made of rows() item by item; for this "
              "one, shuffle its source or add a shuffle(size) stage");
  }
  if (!arrangement.shuffle && arrangement.shards == 1) return stream;
  const auto tell_source = [arrangement](Pass& pass) {
    pass.arrangement = RowArrangement{arrangement, pass.epoch};
  };
  StreamBody part = StreamBody::of(whole.is_of_rows ? with_changed_pass(stream, tell_source)
                                                    : shard_of_items(stream, arrangement, origin));
  if (whole.length) {
    const int64_t surplus = arrangement.equal_shards && whole.is_of_rows
                                ? 0
                                : arrangement.shards - 1 - arrangement.shard;
    part.length = [all = whole.length, surplus, shards = arrangement.shards] {
      return (all() + surplus) / shards;
    };
  }
  return StreamBody::wrap(std::move(part));
}

std::optional<Stream> detail::length_of(const Stream& stream, Origin origin) {
  const StreamBody& source = StreamBody::of(stream);
  if (!source.length) return std::nullopt;
  StreamBody one{.builder = source.builder, .types = {DType::kInt64}};
  one.open = [one, length = source.length, origin](const Pass& /*pass*/) {
    return one.start("length", 0, origin,
                     [&](const Var& output) { send_item(output, 0, {length()}, origin); });
  };
  return StreamBody::wrap(std::move(one));
}

Stream detail::on_loaders_workers(const Stream& mapped) {
  return with_changed_pass(mapped,
                           [](Pass& pass) { pass.map_takes_workers = pass.loader != nullptr; });
}

struct detail::LoaderProgram::State {
  std::shared_ptr<OpenPasses> passes = std::make_shared<OpenPasses>();
  std::optional<Program> program;
  TrailedStages stages;
  std::string obstacle;
};

struct detail::LoaderPass::State {
  TrailedStages stages;
  std::shared_ptr<PassTrails> trails = std::make_shared<PassTrails>();
  int64_t number = 0;
};

detail::LoaderProgram::LoaderProgram(const Stream& stream, Origin origin)
    : state_(std::make_shared<State>()) {
  Builder& b = *StreamBody::of(stream).builder;
  Draft& draft = Draft::of(b);
  if (draft.body().parent != nullptr || draft.body().block->name != "main") {
    draft.refuse(origin, "a loader cannot be made inside a body");
  }
  const OriginScope at_caller(b, origin);
  const DraftAsItWas restored(draft);
  auto registry = std::make_shared<Registry>(*draft.kernels);
  add_loader_kernels(*registry, state_->passes);
  draft.kernels = std::move(registry);

  ir::Ops loop;
  draft.enter_scratch(loop, [&] {
    const Var items = b.param(kItemsParam, Type::channel(stream.types()));
    LoaderPlan plan{b.param(kPassParam, DType::kInt64), b.param(kWorkersParam, DType::kInt64)};
    const Stream of_epoch = stream.at_epoch(b.param(kEpochParam, DType::kInt64));
    const Stream planned = with_changed_pass(of_epoch, [&](Pass& pass) {
      pass.loader = &plan;
      pass.trail = LoaderPlan::kHost;
    });
    planned.for_each(
        [&](const std::vector<Var>& values) {
          b.send(items, as_operands(values), {.is_copy = true});
        },
        origin);
    b.close(items);
    state_->stages = std::move(plan.stages);
    state_->obstacle = std::move(plan.obstacle);
  });
  draft.body().ops->splice(draft.body().ops->end(), loop);
  state_->program = b.build(origin);
}

const Program& detail::LoaderProgram::program() const { return *state_->program; }
const std::string& detail::LoaderProgram::obstacle() const { return state_->obstacle; }

detail::LoaderPass detail::LoaderProgram::begin(const LoaderState& state) const {
  LoaderPass pass;
  pass.state_ = std::make_shared<LoaderPass::State>();
  const TrailedStages& stages = pass.state_->stages = state_->stages;
  if (!state.empty()) {
    const std::string saved = describe_stages(state, [](const auto& stage) { return stage.first; });
    const std::string own =
        describe_stages(stages, [](const auto& stage) { return name_of(stage.kind); });
    if (saved != own) {
      fail<InvalidInput>("the state is of a stream with the stages ({}), but this one has ({})",
                         saved, own);
    }
  }
  for (size_t i = 0; i < stages.size(); ++i) {
    pass.state_->trails->stages.push_back(
        Trail::make(stages[i].kind, state.empty() ? std::vector<Numbers>() : state[i].second));
  }
  pass.state_->number = state_->passes->add(pass.state_->trails);
  return pass;
}

Feeds detail::LoaderPass::feeds(const Value& items, int64_t epoch, int64_t workers) const {
  return {{kItemsParam, items},
          {kEpochParam, epoch},
          {kWorkersParam, workers},
          {kPassParam, state_->number}};
}

detail::LoaderState detail::LoaderPass::state_after(int64_t taken) const {
  const std::lock_guard lock(state_->trails->mutex);
  const std::vector<std::unique_ptr<Trail>>& trails = state_->trails->stages;
  LoaderState state;
  // A stage comes after the one that reads it.
  for (size_t i = 0; i < trails.size(); ++i) {
    const auto [kind, reader] = state_->stages[i];
    trails[i]->advance(reader == LoaderPlan::kHost ? Wanted{.from = taken}
                                                   : trails[reader]->input());
    state.emplace_back(name_of(kind), trails[i]->saved());
  }
  return state;
}

}  // namespace sluice
