#include "executor/ranks/links.h"

#include "base/fail.h"
#include "base/text.h"

namespace sluice {
namespace {

RemoteEnd::Key first_turn_of(RemoteEnd::Key key) {
  key.turn = 0;
  return key;
}

void close_without_telling(TypedChannel& channel) {
  Remote::of<RemoteEnd>(channel)->closing = true;
  channel.runtime::Channel::close(nullptr);
}

}  // namespace

void Links::send(const Key& key, Frame frame) {
  frame.name = key.name;
  frame.turn = key.turn;
  frame.sends = key.sends;
  try {
    wire_.send(key.peer, frame);
  } catch (const Error& error) {
    fail("error: link {}: {}", quote(key.name), error.what());
  }
}

void Links::read(Letter& letter) {
  const Key& key = Remote::of<RemoteEnd>(*letter.channel)->key;
  if (letter.kind == Letter::Kind::kOpened) {
    openings_[first_turn_of(key)] = key.turn + 1;
    const Entry entry = links_.try_emplace(key).first;
    entry->second.channel = letter.channel;
    send(key, {.kind = Frame::Kind::kOpen, .number = letter.channel->capacity()});
    return settle(entry);
  }
  const Entry entry = links_.find(key);
  if (entry == links_.end()) {
    if (letter.kind == Letter::Kind::kClosed) close_without_telling(*letter.channel);
  } else if (letter.kind == Letter::Kind::kSent) {
    send(key, {.kind = Frame::Kind::kMessage, .values = std::move(letter.values)});
  } else if (letter.kind == Letter::Kind::kReceived) {
    ++credits_[key];
  } else {
    send(key, {Frame::Kind::kClose});
    if (key.sends) links_.erase(entry);
  }
}

void Links::read(int from, Frame& frame) {
  const Key key{from, !frame.sends, frame.name, frame.turn};
  Entry entry = links_.find(key);
  if (entry == links_.end()) {
    if (key.turn < openings_[first_turn_of(key)]) return;
    entry = links_.try_emplace(key).first;
  }
  Link& link = entry->second;
  if (frame.kind == Frame::Kind::kCredit) {
    for (int64_t i = 0; i < frame.number; ++i) link.channel->discard_oldest();
    return;
  }
  if (frame.kind == Frame::Kind::kOpen) link.peer_capacity = frame.number;
  if (frame.kind == Frame::Kind::kMessage) link.undelivered.push_back(std::move(frame.values));
  link.peer_closed |= frame.kind == Frame::Kind::kClose;
  link.peer_dropped |= frame.kind == Frame::Kind::kDropped;
  settle(entry);
}

void Links::settle(Entry entry) {
  auto& [key, link] = *entry;
  if (!link.channel) return;
  TypedChannel& channel = *link.channel;
  RemoteEnd& end = *Remote::of<RemoteEnd>(channel);
  if (link.peer_capacity && link.peer_capacity != channel.capacity()) {
    fail("{}: error: the ends of link {} disagree: its capacity is {} here, but {} on rank {}",
         channel.origin().where, quote(key.name), channel.capacity(), *link.peer_capacity,
         key.peer);
  }
  for (; !link.undelivered.empty(); link.undelivered.pop_front()) {
    channel.offer(std::move(link.undelivered.front()));
  }
  if (link.peer_closed && key.sends) {
    // The answer goes through the mailbox, behind the messages that the channel has accepted.
    channel.close(nullptr);
  } else if (link.peer_closed || link.peer_dropped || !end.peer_runs()) {
    end.peer_dropped = !link.peer_closed && link.peer_dropped;
    if (link.peer_closed || end.closing) close_without_telling(channel);
    links_.erase(entry);
  }
}

void Links::rank_returned(int rank) {
  for (Entry entry = links_.begin(); entry != links_.end();) {
    const Entry current = entry++;
    if (current->first.peer == rank) settle(current);
  }
}

void Links::send_credits() {
  for (const auto& [key, count] : std::exchange(credits_, {})) {
    send(key, {.kind = Frame::Kind::kCredit, .number = count});
  }
}

// A letter holds its channel, so if `links_` has the only reference, no letter for it is unread.
void Links::sweep() {
  std::erase_if(links_, [&](const auto& entry) {
    const bool dropped = entry.second.channel && entry.second.channel->unique();
    if (dropped) send(entry.first, {Frame::Kind::kDropped});
    return dropped;
  });
}

}  // namespace sluice
