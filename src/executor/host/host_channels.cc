#include "executor/host/host_channels.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "executor/recorder.h"

namespace sluice {
namespace {

// Returns the channels inside the messages that `channel` holds.
std::vector<Ref<TypedChannel>> channels_in(runtime::Worker& worker, TypedChannel& channel) {
  std::vector<Ref<TypedChannel>> found;
  if (!channel.origin().carries_channels) return found;
  const runtime::Channel::Exclusive exclusive(channel, &worker);
  for (uint32_t i = 0; i < channel.size(); ++i) {
    channel.for_each_channel_in(channel.message(i), [&](TypedChannel& inner) {
      found.push_back(Ref<TypedChannel>::share(&inner));
    });
  }
  return found;
}

}  // namespace

HostChannels::HostChannels(const BlockPlan& entry, std::span<const Value> arguments, bool is_saved,
                           bool is_replayed)
    : is_saved_(is_saved) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    add_fed(arguments[i], entry.params[i].name);
    if (fed_.empty() || !is_replayed) continue;
    fail<InvalidInput>("the feed {} holds a channel of the host's, so the run cannot be replayed",
                       quote(entry.params[i].name));
  }
  any_ = !fed_.empty();
}

void HostChannels::add_fed(const Value& value, const std::string& name) {
  if (value.kind() == Type::Kind::kList) {
    const std::span<const Value> items = value.items();
    for (size_t i = 0; i < items.size() && items[i].kind() == Type::Kind::kChannel; ++i) {
      add_fed(items[i], fmt::format("{}[{}]", name, i));
    }
  }
  if (value.kind() != Type::Kind::kChannel || entries_.contains(Access::object(value))) return;
  TypedChannel& channel = TypedChannel::of(value);
  check_usable_after_fork(channel);
  if (is_saved_ && HostEnd::of(channel) == nullptr) {
    fail<InvalidInput>("the feed {} is a channel that another run made, so the run cannot be saved",
                       quote(name));
  }
  Entry& added = *fed_.emplace_back(&entry_for(channel, Role::kFed));
  added.name = name;
  if (is_saved_) added.crossings = std::make_shared<Crossings>();
}

HostChannels::Entry& HostChannels::entry_for(TypedChannel& channel, Role role) {
  const auto [entry, added] = entries_.try_emplace(&channel);
  if (added) entry->second = {Ref<TypedChannel>::share(&channel), role};
  return entry->second;
}

HostChannels::Entry& HostChannels::restore(const SavedChannel& saved, const Value* given) {
  Entry* entry = nullptr;
  if (saved.is_fed) {
    if (fed_by_name_.empty()) {
      for (Entry* fed : fed_) fed_by_name_.emplace(fed->name, fed);
    }
    const auto fed = fed_by_name_.find(saved.name);
    if (fed == fed_by_name_.end())
      fail("it needs a channel of its own for the feed {}", quote(saved.name));
    entry = fed->second;
  } else {
    if (given != nullptr && (given->kind() != Type::Kind::kChannel || !given->has_value() ||
                             HostEnd::of(TypedChannel::of(*given)) == nullptr ||
                             entries_.contains(Access::object(*given)))) {
      fail("{} needs a new channel of its own", quote(saved.name));
    }
    const Ref<TypedChannel> channel =
        given != nullptr ? Ref<TypedChannel>::share(Access::object(*given))
                         : HostEnd::make_channel(saved.type, checked_capacity(saved.capacity));
    entry = &entry_for(*channel, Role::kReply);
    entry->name = saved.name;
  }
  if (entry->channel->origin().type != saved.type) {
    fail("{} must be {}", quote(saved.name), to_string(saved.type));
  }
  entry->crossings = std::make_shared<Crossings>(Crossings{saved.to_run, saved.from_run});
  return *entry;
}

void HostChannels::run_launched(Recorder* recorder) {
  fed_by_name_ = {};
  if (any_) sharing_.emplace();
  if (recorder == nullptr) return;
  // Make all probes before installing any, since other threads may then call the recorder.
  std::vector<std::unique_ptr<runtime::Probe>> probes;
  probes.reserve(fed_.size());
  for (const Entry* fed : fed_)
    probes.push_back(recorder->probe_for_feed(fed->name, *fed->channel));
  for (size_t i = 0; i < fed_.size(); ++i) {
    TypedChannel& channel = *fed_[i]->channel;
    HostEnd* end = HostEnd::of(channel);
    if (end == nullptr) continue;
    const runtime::Channel::Exclusive exclusive(channel, nullptr);
    for (uint32_t held = 0; held < channel.size(); ++held) {
      probes[i]->sent({{}, nullptr, &channel, {}, true, false}, channel.message(held), held + 1);
    }
    end->recorders.emplace_back(this, std::move(probes[i]));
  }
}

void HostChannels::owe(Entry& entry, int64_t times) {
  entry.owed = times;
  entry.failures_when_owed = failures_;
}

void HostChannels::note_used(Entries::iterator entry) {
  Entry& used = entry->second;
  if (used.owed > 0) owe(used, used.owed - 1);
  used.was_used_last = true;
  // Most reply channels are forgotten here. One is added again if a block is stopped holding it.
  const bool matters = used.owed > 0 || used.role != Role::kReply || used.crossings ||
                       used.channel->origin().carries_channels;
  if (!matters) entries_.erase(entry);
}

std::shared_ptr<Crossings> HostChannels::note_sent(TypedChannel& channel, const Word* message) {
  const std::lock_guard lock(mutex_);
  channel.for_each_channel_in(message, [&](TypedChannel& inner) {
    if (HostEnd::of(inner) == nullptr) {
      entry_for(inner, Role::kGiven);
    } else if (const auto handed_on = entries_.find(&inner); handed_on != entries_.end()) {
      note_used(handed_on);
    }
  });
  const auto entry = entries_.find(&channel);
  if (entry == entries_.end()) return nullptr;
  std::shared_ptr<Crossings> crossings = entry->second.crossings;
  note_used(entry);
  return crossings;
}

bool HostChannels::note_received(TypedChannel& channel, const Word* message,
                                 const Crossings* sender) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(&channel);
  Crossings* crossings = found == entries_.end() ? nullptr : found->second.crossings.get();
  const std::string* carrier = crossings == nullptr ? nullptr : &found->second.name;
  if (found != entries_.end()) note_used(found);
  int count = 0;
  channel.for_each_channel_in(message, [&](TypedChannel& inner) {
    const int position = count++;
    if (HostEnd::of(inner) == nullptr) return;
    Entry& reply = entry_for(inner, Role::kReply);
    if (reply.role != Role::kReply) return;
    owe(reply, reply.owed + 1);
    reply.was_used_last = false;
    if (crossings == nullptr || reply.crossings) return;
    reply.name = fmt::format("{}[{}]", *carrier, crossings->to_run);
    if (position > 0) reply.name += fmt::format(".{}", position);
    reply.crossings = std::make_shared<Crossings>();
  });
  if (crossings == nullptr) return false;
  if (crossings != sender) ++crossings->to_run;
  return crossings == sender;
}

void HostChannels::note_closed(TypedChannel& channel) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(&channel);
  if (entry == entries_.end()) return;
  entry->second.closed_by_run = true;
  entry->second.owed = 0;
  note_used(entry);
}

void HostChannels::note_cut_off(runtime::Worker& worker, TypedChannel& channel) {
  const bool is_hosts = HostEnd::of(channel) != nullptr;
  if (!is_hosts) {
    for (const Ref<TypedChannel>& queued : channels_in(worker, channel))
      note_cut_off(worker, *queued);
  }
  const std::lock_guard lock(mutex_);
  if (!is_hosts && !entries_.contains(&channel)) return;
  Entry& entry = entry_for(channel, Role::kReply);
  if (entry.closed_by_run) return;
  entry.was_used_last = false;
  if (entry.owed == 0) owe(entry, 1);
}

void HostChannels::note_returned(const Value& result) {
  const std::lock_guard lock(mutex_);
  for_each_channel(*Access::object(result), [&](TypedChannel& channel) {
    const auto entry = entries_.find(&channel);
    if (entry != entries_.end()) entry->second.is_result = true;
  });
}

void HostChannels::note_contained_failure() {
  const std::lock_guard lock(mutex_);
  ++failures_;
}

bool HostChannels::is_suspect(const Entry& entry) const {
  return entry.owed > 0 && entry.failures_when_owed < failures_ && !entry.channel->is_marked_shared;
}

bool HostChannels::has_suspects() {
  const std::lock_guard lock(mutex_);
  return failures_ > 0 &&
         std::ranges::any_of(entries_, [&](const auto& entry) { return is_suspect(entry.second); });
}

void HostChannels::forget_unused(bool now) {
  constexpr size_t kFew = 64;
  std::vector<Entries::node_type> unused;  // Freed after unlocking: they may hold host buffers.
  const std::lock_guard lock(mutex_);
  if (!now && entries_.size() < 2 * size_after_forgetting_ + kFew) return;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const auto next = std::next(entry);
    if (entry->second.role != Role::kFed && entry->second.channel->unique()) {
      unused.push_back(entries_.extract(entry));
    }
    entry = next;
  }
  size_after_forgetting_ = entries_.size();
}

void HostChannels::release(runtime::Worker& worker, bool run_failed) {
  for (const auto& [key, entry] : std::exchange(entries_, {})) {
    TypedChannel& channel = *entry.channel;
    if (HostEnd* end = entry.role == Role::kFed ? HostEnd::of(channel) : nullptr) {
      const runtime::Channel::Exclusive exclusive(channel, &worker);
      std::erase_if(end->recorders, [&](const auto& recorder) { return recorder.first == this; });
    }
    // If nothing failed, assume that a request skipped in favour of a later one was skipped on
    // purpose.
    const bool is_settled =
        !run_failed && (entry.is_result || (entry.was_used_last && failures_ == 0));
    const bool leaves_host_waiting = (run_failed && entry.role != Role::kReply) ||
                                     (entry.owed > 0 && entry.role != Role::kFed && !is_settled);
    if (leaves_host_waiting) close_for_host(worker, channel);
  }
  fed_.clear();
  sharing_.reset();
}

void close_for_host(runtime::Worker& worker, TypedChannel& channel) {
  if (channel.is_marked_shared) return;
  channel.close(&worker);
  for (const Ref<TypedChannel>& reply : channels_in(worker, channel))
    close_for_host(worker, *reply);
}

}  // namespace sluice
