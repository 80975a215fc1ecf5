#include "executor/host/host_end.h"

#include <algorithm>

#include "executor/run_state.h"

namespace sluice {
namespace {

// Null for the host's own threads.
HostChannels* run_side_of(const runtime::Waiter& waiter) {
  const auto* block = dynamic_cast<const Block*>(waiter.task);
  return block == nullptr ? nullptr : &block->run_state().host_channels();
}

}  // namespace

Ref<TypedChannel> HostEnd::make_channel(const Type& type, uint32_t capacity) {
  auto channel = Ref<TypedChannel>::make(
      std::make_shared<const ChannelOrigin>(type, "", "the host"), capacity);
  channel->set_probe(std::make_unique<HostEnd>());
  return channel;
}

void HostEnd::sent(const runtime::Waiter& sender, const Word* message, uint32_t held) {
  for (const auto& recorder : recorders) recorder.second->sent(sender, message, held);
  if (HostChannels* run = run_side_of(sender)) {
    std::shared_ptr<Crossings> counted =
        run->note_sent(static_cast<TypedChannel&>(*sender.channel), message);
    if (counted) unreceived_.emplace_back(sends_, std::move(counted));
  }
  ++sends_;
}

void HostEnd::received(const runtime::Waiter& receiver, uint32_t held) {
  for (const auto& recorder : recorders) recorder.second->received(receiver, held);
  std::shared_ptr<Crossings> sender;
  if (!unreceived_.empty() && unreceived_.front().first == receives_) {
    sender = std::move(unreceived_.front().second);
    unreceived_.pop_front();
  }
  ++receives_;
  HostChannels* run = run_side_of(receiver);
  const bool is_own =
      run != nullptr && run->note_received(static_cast<TypedChannel&>(*receiver.channel),
                                           receiver.message.words, sender.get());
  if (sender && !is_own) ++sender->from_run;
}

bool HostEnd::put_back(TypedChannel& channel, std::shared_ptr<Crossings> run,
                       std::vector<Value> message) {
  const runtime::Channel::Exclusive exclusive(channel, nullptr);
  unreceived_.emplace_back(sends_, std::move(run));
  if (channel.attempt_for_host(std::move(message), true)) return true;
  unreceived_.pop_back();
  return false;
}

bool HostEnd::take_back(TypedChannel& channel, const Crossings& run) {
  const std::vector<uint32_t> positions = sent_by(run);
  channel.bring_forward(positions);
  std::erase_if(unreceived_, [&](const auto& message) { return message.second.get() == &run; });
  for (auto& [number, sender] : unreceived_) {
    number += positions.end() - std::ranges::upper_bound(positions, number - receives_);
  }
  for (size_t i = 0; i < positions.size(); ++i) channel.attempt_for_host({}, false);
  return !positions.empty();
}

std::vector<uint32_t> HostEnd::sent_by(const Crossings& run) const {
  std::vector<uint32_t> positions;
  for (const auto& [number, sender] : unreceived_) {
    if (sender.get() == &run) positions.push_back(number - receives_);
  }
  return positions;
}

}  // namespace sluice
