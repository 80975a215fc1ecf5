#include "executor/fed_channels.h"

#include "base/fail.h"
#include "base/text.h"
#include "executor/typed_channel.h"

namespace sluice {
namespace {

void collect_channels(const Value& value, std::vector<Value>& channels) {
  if (value.kind() == Type::Kind::kChannel) channels.push_back(value);
  if (value.kind() != Type::Kind::kList) return;
  for (const Value& item : value.items()) collect_channels(item, channels);
}

}  // namespace

FedChannels::FedChannels(const BlockPlan& entry, std::span<const Value> arguments,
                         std::string_view cannot_be) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    collect_channels(arguments[i], channels_);
    if (channels_.empty() || cannot_be.empty()) continue;
    fail<InvalidInput>("the feed {} holds a channel of the host's, so the run cannot be {}",
                       quote(entry.params[i].name), cannot_be);
  }
  for (const Value& channel : channels_) check_usable_after_fork(TypedChannel::of(channel));
  any_ = !channels_.empty();
}

void FedChannels::run_launched() {
  if (any_) sharing_.emplace();
}

void FedChannels::release(runtime::Worker& worker, bool close) {
  if (close) {
    for (const Value& channel : channels_) TypedChannel::of(channel).close(&worker);
  }
  channels_.clear();
  sharing_.reset();
}

}  // namespace sluice
