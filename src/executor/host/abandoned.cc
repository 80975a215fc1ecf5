#include "executor/host/abandoned.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"
#include "executor/run_state.h"

namespace sluice {
namespace {

// A long kernel may have taken a list of channels out of the frame.
bool may_hide_channels(Block& block) {
  const Instruction& at = *block.position();
  if (block.waiting() || at.opcode != Opcode::kKernel) return false;
  return std::ranges::any_of(block.run_state().plan().kernel_calls[at.b].args, [](const auto& arg) {
    return arg.type.kind == Type::Kind::kList || arg.type.kind == Type::Kind::kChannel;
  });
}

// The channels that a run's blocks hold, or may receive.
class Reach {
 public:
  explicit Reach(const runtime::Scheduler& stopped) : locks_(stopped) {}

  // Returns false if it must be tried again later.
  bool add(Block& block) {
    // Another thread can put a channel into the block's frame only through the channels it waits
    // on.
    if (block.waiting() && block.is_in_channel_op()) {
      block.for_each_waiter(
          [&](runtime::Waiter& waiter) { add(static_cast<TypedChannel&>(*waiter.channel)); });
    }
    if (locks_.busy() || may_hide_channels(block)) return false;
    block.for_each_channel_held(
        [&](Object& held) { for_each_channel(held, [&](TypedChannel& one) { add(one); }); });
    return !locks_.busy();
  }
  bool contains(const TypedChannel& channel) const { return reached_.contains(&channel); }

 private:
  // This recurses no deeper than types nest.
  void add(TypedChannel& channel) {
    if (!reached_.insert(&channel).second || !channel.origin().carries_channels) return;
    // A running C++ block may drop its handle meanwhile.
    kept_.push_back(Ref<TypedChannel>::share(&channel));
    locks_.add(channel);
    for (uint32_t i = 0; !locks_.busy() && i < channel.size(); ++i) {
      channel.for_each_channel_in(channel.message(i), [&](TypedChannel& inner) { add(inner); });
    }
  }

  std::vector<Ref<TypedChannel>> kept_;
  LockedChannels locks_;
  std::unordered_set<const TypedChannel*> reached_;
};

// The world is stopped.
std::vector<Ref<TypedChannel>> take_abandoned(RunState& run) {
  // Freeze first, so that no entry's `owed` changes while the blocks are examined.
  const HostChannels::Frozen frozen(run.host_channels());
  Reach reach(*run.scheduler);
  for (const FoundBlock& found : run.blocks()) {
    if (!reach.add(*found.block)) return {};
  }
  std::vector<Ref<TypedChannel>> abandoned;
  for (auto& [key, entry] : frozen.entries) {
    if (!run.host_channels().is_suspect(entry) || reach.contains(*entry.channel)) continue;
    entry.owed = 0;
    entry.closed_by_run = true;
    abandoned.push_back(entry.channel);
  }
  return abandoned;
}

}  // namespace

runtime::Time AbandonedWatch::advance(runtime::Worker& worker, runtime::Time now) {
  constexpr runtime::Time kShortestGap = 1'000'000;
  constexpr runtime::Time kLongestGap = 400'000'000;
  constexpr int kGapsPerSearchTime = 50;
  HostChannels& host = run_.host_channels();
  if (!host.any()) return runtime::kNever;
  if (now < not_before_) return not_before_;
  host.forget_unused(/*now=*/false);
  if (!host.has_suspects()) {
    patience_ = 0;
    return runtime::kNever;
  }
  std::vector<Ref<TypedChannel>> abandoned;
  run_.scheduler->stop_world(worker, [&] { abandoned = take_abandoned(run_); });
  for (const Ref<TypedChannel>& channel : abandoned) close_for_host(worker, *channel);
  if (!abandoned.empty()) {
    run_.engine().log(LogLevel::kWarning,
                      fmt::format("warning: closed {} of the host's, which a failure left unserved",
                                  counted(std::ssize(abandoned), "channel")));
  }
  // A block may drop a suspect channel at any time, so the search is repeated.
  const runtime::Time end = run_.scheduler->now();
  not_before_ = end + std::max(kShortestGap, kGapsPerSearchTime * (end - now));
  patience_ = std::clamp(2 * patience_, kShortestGap, kLongestGap);
  return std::max(not_before_, end + patience_);
}

}  // namespace sluice
