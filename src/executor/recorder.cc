#include "executor/recorder.h"

#include <algorithm>
#include <mutex>

#include "executor/reports.h"
#include "executor/run_state.h"

namespace sluice {
namespace {

int64_t payload_bytes(const Value& value) {
  if (value.kind() == Type::Kind::kTensor) return static_cast<int64_t>(byte_count(value.tensor()));
  int64_t bytes = 0;
  if (value.kind() != Type::Kind::kList) return bytes;
  for (const Value& item : value.items()) bytes += payload_bytes(item);
  return bytes;
}

Seconds in_seconds(runtime::Time time) { return std::chrono::nanoseconds(time); }

}  // namespace

class Recorder::ChannelProbe final : public runtime::Probe {
 public:
  // Under the recorder's lock.
  ChannelProbe(std::shared_ptr<Recorder> recorder, const ChannelOrigin& origin)
      : recorder_(std::move(recorder)),
        origin_(origin),
        totals_(recorder_->channels_[*origin.site]),
        number_(recorder_->channels_made_++),
        since_(recorder_->now()) {}

  ~ChannelProbe() override {
    const std::lock_guard lock(recorder_->lock_);
    if (recorder_->clock_ != nullptr) settle_fill(0);
  }

  void sent(const runtime::Waiter& sender, const Word* message, uint32_t held) override {
    const std::lock_guard lock(recorder_->lock_);
    if (recorder_->clock_ == nullptr) return;
    ++totals_.row.messages;
    const std::vector<Type>& elements = origin_.type.elements();
    for (size_t i = 0; i < elements.size(); ++i) {
      Word word = message[i];
      const bool object = SlotType(elements[i]).is_object;
      const Value value =
          to_value(runtime::take(&word, {0, object ? Field::Mode::kShare : Field::Mode::kPlain}),
                   elements[i]);
      totals_.row.bytes += payload_bytes(value);
      const Field* fields = sender.message.fields;
      if (fields != nullptr && fields[i].mode == Field::Mode::kShare && elements[i].is_tensor()) {
        ++recorder_->copying_sends_;
        Access::body(value.tensor()).shared_by_send = true;
      }
    }
    note(RunEvent::Kind::kSend, sender, held, sends_++);
  }

  void received(const runtime::Waiter& receiver, uint32_t held) override {
    const std::lock_guard lock(recorder_->lock_);
    if (recorder_->clock_ != nullptr) note(RunEvent::Kind::kReceive, receiver, held, receives_++);
  }

 private:
  void settle_fill(uint32_t held) {
    const runtime::Time before = std::exchange(since_, recorder_->now());
    totals_.life_time += static_cast<double>(since_ - before);
    totals_.fill_time += static_cast<double>(since_ - before) * std::exchange(held_, held);
  }

  void note(RunEvent::Kind kind, const runtime::Waiter& waiter, uint32_t held, int64_t message) {
    settle_fill(held);
    // The other end may be the host, or a block of another run.
    const auto* block = dynamic_cast<const Block*>(waiter.task);
    if (block == nullptr || block->run_state().recorder() != recorder_.get()) return;
    RunEvent event = recorder_->event(kind, *block);
    BlockTotals& totals = recorder_->blocks_[block->root_block()];
    (waiter.sends ? totals.sends : totals.receives) = true;
    event.origin = &origin_;
    event.variable = &channel_variable(*recorder_->plan_->sites[event.site].op, waiter);
    event.channel = number_;
    event.held = held;
    event.message = message;
    recorder_->add(event);
  }

  const std::shared_ptr<Recorder> recorder_;
  const ChannelOrigin& origin_;
  ChannelTotals& totals_;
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
  const std::lock_guard lock(recorder_.lock_);
  if (copied_) ++recorder_.real_copies_;
  RunEvent event = recorder_.event(RunEvent::Kind::kKernel, block_);
  event.duration = event.at - start_;
  event.at = start_;
  event.call = &recorder_.plan_->kernel_calls[block_.position()->b];
  recorder_.add(event);
  KernelTotals& totals = recorder_.kernels_[event.call];
  totals.site = event.site;
  ++totals.calls;
  totals.time += event.duration;
}

Recorder::Recorder(std::shared_ptr<const Plan> plan, const runtime::Scheduler& clock,
                   size_t most_events)
    : plan_(std::move(plan)),
      clock_(&clock),
      began_(clock.now()),
      most_events_(most_events),
      blocks_(plan_->blocks.size()) {}

RunEvent Recorder::event(RunEvent::Kind kind, const Block& block) const {
  return {.kind = kind,
          .block = block.watch.number,
          .block_plan = block.root_block(),
          .site = plan_->site_of(block.position()),
          .at = now()};
}

void Recorder::add(const RunEvent& event) {
  if (most_events_ == 0 || frozen_) return;
  if (events_.size() == most_events_) events_.pop_front();
  events_.push_back(event);
}

void Recorder::note(RunEvent::Kind kind, const Block& block) {
  const std::lock_guard lock(lock_);
  add(event(kind, block));
}

void Recorder::starts(Block& block) {
  const std::lock_guard lock(lock_);
  block.watch = {now(), blocks_started_++, Activity::kIdle};
  BlockTotals& totals = blocks_[block.root_block()];
  ++totals.instances;
  totals.most_live = std::max(totals.most_live, ++totals.live);
  add(event(RunEvent::Kind::kStart, block));
}

void Recorder::pauses(Block& block, Activity waiting) {
  const runtime::Time before = std::exchange(block.watch.since, now());
  block.watch.waiting = waiting;
  const std::lock_guard lock(lock_);
  blocks_[block.root_block()].time[0] += block.watch.since - before;
}

void Recorder::resumes(Block& block) {
  const std::lock_guard lock(lock_);
  RunEvent wait = event(RunEvent::Kind::kWait, block);
  wait.activity = block.watch.waiting;
  wait.duration = wait.at - block.watch.since;
  std::swap(wait.at, block.watch.since);
  blocks_[block.root_block()].time[static_cast<int>(wait.activity)] += wait.duration;
  if (wait.activity == Activity::kSending || wait.activity == Activity::kReceiving) add(wait);
}

void Recorder::ends(const Block& block) {
  const std::lock_guard lock(lock_);
  --blocks_[block.root_block()].live;
  add(event(RunEvent::Kind::kEnd, block));
}

std::unique_ptr<runtime::Probe> Recorder::probe(const ChannelOrigin& origin, uint32_t capacity) {
  const std::lock_guard lock(lock_);
  Stats::Channel& row = channels_[*origin.site].row;
  if (row.instances++ == 0) {
    row.name = origin.name;
    row.where = origin.where;
  }
  row.capacity = std::max<int64_t>(row.capacity, capacity);
  return std::make_unique<ChannelProbe>(shared_from_this(), origin);
}

void Recorder::freeze_events() {
  const std::lock_guard lock(lock_);
  frozen_ = true;
}

void Recorder::finish() {
  const std::lock_guard lock(lock_);
  elapsed_ = now();
  clock_ = nullptr;
}

// Sleeping may be a stage's work too, but a ticker sleeps all the time and holds nobody up. So it
// counts only if nothing computes for half the run, and for stages before mere sources.
size_t Recorder::bottleneck() const {
  const auto claim = [&](const BlockTotals& totals) {
    if (totals.instances == 0) return std::pair(-1, runtime::Time{0});
    const runtime::Time computing = totals.time[0] / totals.most_live;
    const runtime::Time busy =
        computing + totals.time[static_cast<int>(Activity::kSleeping)] / totals.most_live;
    if (2 * computing > elapsed_) return std::pair(3, computing);
    const bool holds_up = 2 * busy > elapsed_ && (totals.sends || totals.receives);
    return holds_up ? std::pair(totals.receives ? 2 : 1, busy) : std::pair(0, computing);
  };
  return std::ranges::max_element(blocks_, {}, claim) - blocks_.begin();
}

Stats Recorder::stats() const {
  Stats stats{.elapsed = in_seconds(elapsed_),
              .copying_sends = copying_sends_,
              .real_copies = real_copies_};
  for (size_t i = 0; i < blocks_.size(); ++i) {
    const BlockTotals& totals = blocks_[i];
    if (totals.instances == 0) continue;
    const auto& [computing, sending, receiving, sleeping, idle] = totals.time;
    stats.blocks.push_back({plan_->blocks[i].name, totals.instances, totals.most_live,
                            in_seconds(computing), in_seconds(sending), in_seconds(receiving),
                            in_seconds(sleeping + idle)});
  }
  if (!stats.blocks.empty()) stats.bottleneck = plan_->blocks[bottleneck()].name;
  for (const auto& [site, totals] : channels_) {
    stats.channels.push_back(totals.row);
    if (totals.life_time > 0) stats.channels.back().mean_fill = totals.fill_time / totals.life_time;
  }
  // An op of a block that was inlined has a call for each place.
  std::map<std::pair<SiteId, std::string_view>, size_t> rows;
  for (const auto& [call, totals] : kernels_) {
    const auto [row, added] = rows.try_emplace({totals.site, call->label}, stats.kernels.size());
    if (added) {
      stats.kernels.push_back(
          {call->label, ir::call_places(totals.site, call->parts, plan_->sites)});
    }
    stats.kernels[row->second].calls += totals.calls;
    stats.kernels[row->second].time += in_seconds(totals.time);
  }
  std::ranges::stable_sort(stats.kernels, std::greater(), &Stats::Kernel::time);
  return stats;
}

}  // namespace sluice
