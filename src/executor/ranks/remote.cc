#include "executor/ranks/remote.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"

namespace sluice {

void Mailbox::post(Letter letter, bool urgent) {
  {
    const std::lock_guard lock(mutex_);
    if (shut_) return;
    letters_.push_back(std::move(letter));
    if (!urgent || std::exchange(has_nudge_, true)) return;
  }
  nudged_.notify_one();
}

void Mailbox::nudge() {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(has_nudge_, true)) return;
  }
  nudged_.notify_one();
}

bool Mailbox::take(std::vector<Letter>& letters) {
  letters.clear();
  const std::lock_guard lock(mutex_);
  letters.swap(letters_);
  return std::exchange(has_nudge_, false) || !letters.empty();
}

void Mailbox::wait(runtime::Time limit) {
  std::unique_lock lock(mutex_);
  nudged_.wait_for(lock, std::chrono::nanoseconds(limit), [&] { return has_nudge_; });
}

void Mailbox::shut() {
  std::vector<Letter> unread;  // They hold channels, which hold this mailbox.
  const std::lock_guard lock(mutex_);
  unread.swap(letters_);
  shut_ = true;
}

// The message stays in the channel too, until it has been received at the other end. That is what
// makes a link hold exactly its capacity.
void RemoteEnd::sent(const runtime::Waiter& sender, const Word* message, uint32_t held) {
  if (recorder_) recorder_->sent(sender, message, held);
  if (!key.sends) return;
  Letter letter{Letter::Kind::kSent, Ref<TypedChannel>::share(sender.channel)};
  const std::vector<Type>& elements = letter.channel->origin().type.elements();
  letter.values.reserve(elements.size());
  for (size_t i = 0; i < elements.size(); ++i) {
    if (SlotType(elements[i]).is_object) message[i].object->retain();
    letter.values.push_back(to_value(message[i], elements[i]));
  }
  mailbox_->post(std::move(letter));
}

void RemoteEnd::received(const runtime::Waiter& receiver, uint32_t held) {
  if (recorder_) recorder_->received(receiver, held);
  if (key.sends) return;
  const bool urgent = ++receives_ % std::max(receiver.channel->capacity() / 2, 1U) == 0;
  mailbox_->post({Letter::Kind::kReceived, Ref<TypedChannel>::share(receiver.channel)}, urgent);
}

bool RemoteEnd::close(runtime::Worker* worker, TypedChannel& channel) {
  const bool was_open =
      key.sends ? channel.runtime::Channel::close(worker) : !closing.exchange(true);
  if (was_open) mailbox_->post({Letter::Kind::kClosed, Ref<TypedChannel>::share(&channel)});
  return was_open;
}

std::string RemoteEnd::describe() const {
  return fmt::format("link {} {} rank {}{}", quote(key.name), key.sends ? "to" : "from", key.peer,
                     !peer_runs()   ? ", which has ended"
                     : peer_dropped ? ", which let go of its end without closing it"
                                    : "");
}

void check_link_direction(const runtime::Channel& channel, bool sends) {
  const RemoteEnd* end = Remote::of<RemoteEnd>(channel);
  if (end == nullptr || end->key.sends == sends) return;
  fail("cannot {} end of {}", sends ? "send on the receiving" : "receive from the sending",
       end->describe());
}

std::string RemoteCollective::describe() const {
  std::vector<std::string> ranks;
  for (size_t rank = 0; rank < heard.size(); ++rank) {
    if (heard[rank]) continue;
    if (mailbox_->returned[rank]) return fmt::format("rank {}, which has ended", rank);
    ranks.push_back(fmt::format("rank {}", rank));
  }
  return ranks.empty() ? "its results" : join(ranks, " and ");
}

}  // namespace sluice
