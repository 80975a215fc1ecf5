#include "executor/recorder.h"

#include <algorithm>
#include <mutex>

#include "executor/reports.h"
#include "executor/run_state.h"
#include "runtime/own_thread.h"

namespace sluice {
namespace {

constexpr const char* kHost = "the host";

int64_t payload_bytes(const Value& value) {
  if (value.kind() == Type::Kind::kTensor) return static_cast<int64_t>(byte_count(value.tensor()));
  int64_t bytes = 0;
  if (value.kind() != Type::Kind::kList) return bytes;
  for (const Value& item : value.items()) bytes += payload_bytes(item);
  return bytes;
}

}  // namespace

class Recorder::ChannelProbe final : public runtime::Probe {
 public:
  ChannelProbe(std::shared_ptr<Recorder> recorder, const ChannelOrigin& origin, size_t index)
      : recorder_(std::move(recorder)),
        origin_(origin),
        index_(index),
        number_(recorder_->keeps_events() ? recorder_->log_.channels_made++ : 0),
        since_(recorder_->now()) {}

  ~ChannelProbe() override {
    Shard& shard = recorder_->own_shard();
    const std::lock_guard lock(shard.lock);
    if (shard.finished) return;
    if (origin_.where != kHost) shard.channels[index_].received += held_;
    settle_fill(shard, 0);
  }

  void sent(const runtime::Waiter& sender, const Word* message, uint32_t held) override {
    Shard& shard = recorder_->own_shard();
    const std::lock_guard lock(shard.lock);
    if (shard.finished) return;
    ChannelTotals& totals = shard.channels[index_];
    ++totals.messages;
    const std::vector<Type>& elements = origin_.type.elements();
    for (size_t i = 0; i < elements.size(); ++i) {
      Word word = message[i];
      const bool object = SlotType(elements[i]).is_object;
      const Value value =
          to_value(runtime::take(&word, {0, object ? Field::Mode::kShare : Field::Mode::kPlain}),
                   elements[i]);
      totals.bytes += payload_bytes(value);
      const Field* fields = sender.message.fields;
      if (fields != nullptr && fields[i].mode == Field::Mode::kShare && elements[i].is_tensor()) {
        ++shard.copying_sends;
        Access::body(value.tensor()).shared_by_send = true;
      }
    }
    note(shard, sender, held, sends_++);
  }

  void received(const runtime::Waiter& receiver, uint32_t held) override {
    Shard& shard = recorder_->own_shard();
    const std::lock_guard lock(shard.lock);
    if (shard.finished) return;
    ++shard.channels[index_].received;
    note(shard, receiver, held, receives_++);
  }

 private:
  void settle_fill(Shard& shard, uint32_t held) {
    const runtime::Time before = std::exchange(since_, recorder_->now());
    ChannelTotals& totals = shard.channels[index_];
    totals.life_time += static_cast<double>(since_ - before);
    totals.fill_time += static_cast<double>(since_ - before) * std::exchange(held_, held);
  }

  void note(Shard& shard, const runtime::Waiter& waiter, uint32_t held, int64_t message) {
    settle_fill(shard, held);
    // The other end may be the host, or a block of another run.
    const auto* block = dynamic_cast<const Block*>(waiter.task);
    if (block == nullptr || block->run_state().recorder() != recorder_.get()) return;
    BlockTotals& totals = shard.blocks[block->root_block()];
    (waiter.sends ? totals.sends : totals.receives) = true;
    if (!recorder_->keeps_events()) return;
    RunEvent event = recorder_->event(
        waiter.sends ? RunEvent::Kind::kSend : RunEvent::Kind::kReceive, *block, since_);
    event.origin = &origin_;
    event.variable = &channel_variable(*block, waiter);
    event.channel = number_;
    event.held = held;
    event.message = message;
    recorder_->add(event);
  }

  const std::shared_ptr<Recorder> recorder_;
  const ChannelOrigin& origin_;
  const size_t index_;
  const uint32_t number_;
  runtime::Time since_;
  uint32_t held_ = 0;
  int64_t sends_ = 0;
  int64_t receives_ = 0;
};

Recorder::KernelTimer::KernelTimer(Recorder& recorder, const Block& block,
                                   std::span<const Value> args)
    : recorder_(recorder), block_(block), start_(recorder.now()) {
  const Plan& plan = *recorder.plan_;
  const KernelCall& call = plan.kernel_calls[block.position()->b];
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].kind() != Type::Kind::kTensor || call.args[i].literal.has_value()) continue;
    const Tensor& tensor = args[i].tensor();
    if (plan.fields[call.args[i].field].mode == Field::Mode::kMove &&
        Access::body(tensor).shared_by_send && !is_exclusive(tensor)) {
      shared_.push_back(&Access::body(tensor));
    }
  }
}

void Recorder::KernelTimer::cannot_reuse(const Tensor& argument) {
  detail::TensorBody& body = Access::body(argument);
  copied_ |= std::ranges::count(shared_, &body) > 0 && body.shared_by_send.exchange(false);
}

void Recorder::KernelTimer::stop() {
  RunEvent event = recorder_.event(RunEvent::Kind::kKernel, block_, start_);
  event.duration = recorder_.now() - start_;
  event.call = &recorder_.plan_->kernel_calls[block_.position()->b];
  recorder_.add(event);
  Shard& shard = recorder_.own_shard();
  const std::lock_guard lock(shard.lock);
  if (copied_) ++shard.real_copies;
  KernelTotals& totals = shard.kernels[event.call];
  totals.site = event.site;
  ++totals.calls;
  totals.time += event.duration;
}

Recorder::Recorder(std::shared_ptr<const Plan> plan, const runtime::Scheduler& clock,
                   size_t most_events)
    : plan_(std::move(plan)),
      scheduler_(&clock),
      began_(clock.now()),
      most_events_(most_events),
      shards_(clock.workers() + 1) {
  for (const std::shared_ptr<const ChannelOrigin>& origin : plan_->channels) {
    channel_sites_.try_emplace(*origin->site, ChannelSite{origin.get(), channel_sites_.size()});
  }
  // Unused entries keep one shard's totals off the cache lines of the next's.
  constexpr size_t kPadding = 8;
  for (Shard& shard : shards_) {
    shard.blocks.resize(plan_->blocks.size() + kPadding);
    shard.vacancies = std::vector<std::atomic<int64_t>>(plan_->blocks.size() + kPadding);
    shard.channels.resize(channel_sites_.size() + kPadding);
  }
}

Recorder::Shard& Recorder::own_shard() {
  const runtime::OwnThread* thread = runtime::OwnThread::current();
  const bool is_worker = thread != nullptr && thread->worker != nullptr;
  // Any shard would be right for any thread, such as a worker of another executor.
  return shards_[std::min(is_worker ? thread->worker->index() + 1 : 0, shards_.size() - 1)];
}

RunEvent Recorder::event(RunEvent::Kind kind, const Block& block, runtime::Time at) const {
  return {.kind = kind,
          .block = block.watch.number,
          .block_plan = block.root_block(),
          .site = plan_->site_of(block.position()),
          .at = at};
}

void Recorder::add(const RunEvent& event) {
  if (!keeps_events()) return;
  const std::lock_guard lock(log_.lock);
  if (log_.frozen) return;
  if (log_.events.size() == most_events_) log_.events.pop_front();
  log_.events.push_back(event);
}

void Recorder::note(RunEvent::Kind kind, const Block& block) {
  if (keeps_events()) add(event(kind, block, now()));
}

bool Recorder::take_vacancy(Shard& own, uint32_t block) {
  const auto take_from = [&](Shard& shard) {
    std::atomic<int64_t>& vacancies = shard.vacancies[block];
    for (int64_t count = vacancies; count > 0;) {
      if (vacancies.compare_exchange_weak(count, count - 1)) return true;
    }
    return false;
  };
  return take_from(own) || std::ranges::any_of(shards_, take_from);
}

void Recorder::starts(Block& block) {
  block.watch = {now(), keeps_events() ? log_.blocks_started++ : 0, Activity::kIdle};
  add(event(RunEvent::Kind::kStart, block, block.watch.since));
  Shard& shard = own_shard();
  const std::lock_guard lock(shard.lock);
  BlockTotals& totals = shard.blocks[block.root_block()];
  ++totals.instances;
  if (!take_vacancy(shard, block.root_block())) ++totals.most_live;
}

void Recorder::pauses(Block& block, Activity waiting) {
  const runtime::Time before = std::exchange(block.watch.since, now());
  block.watch.waiting = waiting;
  Shard& shard = own_shard();
  const std::lock_guard lock(shard.lock);
  shard.blocks[block.root_block()].time[static_cast<int>(Activity::kComputing)] +=
      block.watch.since - before;
}

void Recorder::resumes(Block& block) {
  RunEvent wait = event(RunEvent::Kind::kWait, block, std::exchange(block.watch.since, now()));
  wait.activity = block.watch.waiting;
  wait.duration = block.watch.since - wait.at;
  if (wait.activity == Activity::kSending || wait.activity == Activity::kReceiving) add(wait);
  Shard& shard = own_shard();
  const std::lock_guard lock(shard.lock);
  shard.blocks[block.root_block()].time[static_cast<int>(wait.activity)] += wait.duration;
}

void Recorder::fails(const Block& block) {
  note(RunEvent::Kind::kFail, block);
  Shard& shard = own_shard();
  const std::lock_guard lock(shard.lock);
  ++shard.contained_failures;
}

void Recorder::ends(const Block& block) {
  ++own_shard().vacancies[block.root_block()];
  note(RunEvent::Kind::kEnd, block);
}

std::unique_ptr<runtime::Probe> Recorder::probe(const ChannelOrigin& origin, uint32_t capacity) {
  const size_t index = channel_sites_.at(*origin.site).index;
  auto made = std::make_unique<ChannelProbe>(shared_from_this(), origin, index);
  Shard& shard = own_shard();
  const std::lock_guard lock(shard.lock);
  ChannelTotals& totals = shard.channels[index];
  ++totals.instances;
  totals.capacity = std::max<int64_t>(totals.capacity, capacity);
  return made;
}

std::unique_ptr<runtime::Probe> Recorder::probe_for_feed(const std::string& name,
                                                         const TypedChannel& fed) {
  constexpr SiteId kFirstMadeUp = SiteId{1} << 31;
  const ChannelOrigin& origin =
      feeds_.emplace_back(fed.origin().type, name, kHost, kFirstMadeUp + feeds_.size());
  channel_sites_.try_emplace(*origin.site, ChannelSite{&origin, channel_sites_.size()});
  for (Shard& shard : shards_) shard.channels.emplace_back();
  return probe(origin, fed.capacity());
}

void Recorder::freeze_events() {
  const std::lock_guard lock(log_.lock);
  log_.frozen = true;
}

void Recorder::finish() {
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.lock);
    shard.finished = true;
  }
  elapsed_ = now();
}

}  // namespace sluice
