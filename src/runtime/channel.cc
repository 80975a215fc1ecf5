#include "runtime/channel.h"

#include <algorithm>
#include <bit>

#include "runtime/scheduler.h"

namespace sluice::runtime {

Channel::Channel(uint32_t width, std::span<const uint32_t> object_words, uint32_t capacity)
    : width_(width), capacity_(capacity), object_words_(object_words) {
  charge_.set(sizeof(Channel));
  if (capacity > 0) grow();
}

void Channel::drop_messages() {
  if (object_words_.empty()) return;
  for (; head_ != tail_; ++head_) {
    for (const uint32_t index : object_words_) drop(slot(head_)[index]);
  }
}

void Channel::grow() {
  // Pages that no message has reached cost nothing, so only a huge ring starts out smaller.
  constexpr uint64_t kMostAtFirst = 1 << 16;
  const uint64_t room = std::min<uint64_t>(capacity_, std::max(kMostAtFirst, uint64_t{2} * room_));
  const uint64_t slots = std::bit_ceil(room);
  const auto bytes = static_cast<int64_t>(slots * width_ * sizeof(Word));
  charge_.add(bytes);
  auto ring = std::make_unique_for_overwrite<Word[]>(slots * width_);
  for (uint32_t i = 0; i < size(); ++i) std::copy_n(message(i), width_, &ring[size_t{i} * width_]);
  ring_ = std::move(ring);
  charge_.set(int64_t{sizeof(Channel)} + bytes);
  tail_ = size();
  head_ = 0;
  room_ = room;
  mask_ = slots - 1;
}

inline void Channel::gather(Word* to, const Message& from) const {
  uint32_t i = 0;
  do {
    to[i] = from.fields == nullptr ? from.words[i] : take(from.words, from.fields[i]);
  } while (++i < width_);
}

inline void Channel::hand_over(const Waiter& sender, const Waiter& receiver) {
  gather(receiver.message.words, sender.message);
  if (probe_) [[unlikely]] {
    probe_->sent(sender, receiver.message.words, 0);
    probe_->received(receiver, 0);
  }
}

inline void Channel::serve(Worker* worker, const Waiter& waiter, Outcome outcome) {
  const Scheduler* home = waiter.task->scheduler;
  SLUICE_ASSERT(home == nullptr || (worker != nullptr && &worker->scheduler() == home) ||
                    home->solo_forbidden(),
                "another thread serves a scheduler's task only where solo is forbidden");
  wake(worker, *waiter.task, outcome);
}

inline void Channel::push(const Waiter& sender) {
  SLUICE_ASSERT(size() < room_, "a channel holds no more than it has room for");
  Word* last = slot(tail_++);
  gather(last, sender.message);
  if (probe_) [[unlikely]]
    probe_->sent(sender, last, size());
}

Outcome Channel::attempt_send(Worker* worker, const Waiter& sender) {
  if (closed_) return Outcome::kClosed;
  if (Waiter* receiver = claim_first(receivers_, is_solo(worker))) {
    hand_over(sender, *receiver);
    serve(worker, *receiver, Outcome::kDone);
    return Outcome::kDone;
  }
  if (size() == capacity_) return Outcome::kWouldWait;
  if (size() == room_) [[unlikely]]
    grow();
  push(sender);
  return Outcome::kDone;
}

Outcome Channel::attempt_recv(Worker* worker, const Waiter& receiver) {
  const bool buffered = head_ != tail_;
  if (buffered) {
    gather(receiver.message.words, {slot(head_++)});
    if (probe_) [[unlikely]]
      probe_->received(receiver, size());
  }
  if (Waiter* sender = claim_first(senders_, is_solo(worker))) {
    // A sender that waited goes behind what is buffered, or the order would break.
    buffered ? push(*sender) : hand_over(*sender, receiver);
    serve(worker, *sender, Outcome::kDone);
    return Outcome::kDone;
  }
  if (buffered) return Outcome::kDone;
  return closed_ ? Outcome::kClosed : Outcome::kWouldWait;
}

[[gnu::flatten]] Outcome Channel::transfer(Worker* worker, Waiter& waiter) {
  if (kAssertions && worker == nullptr) used_by_thread_ = true;
  const Guard guard(lock_, is_solo(worker));
  const Outcome outcome = attempt(worker, waiter);
  if (outcome != Outcome::kWouldWait) return outcome;
  if (!waiter.task->begin_wait(is_solo(worker))) return Outcome::kCancelled;
  enqueue(waiter);
  return Outcome::kParked;
}

void Channel::withdraw(Worker* worker, Waiter& waiter) {
  const Guard guard(lock_, is_solo(worker));
  if (std::exchange(waiter.queued, false)) {
    (waiter.sends ? senders_ : receivers_).erase(Waiters::s_iterator_to(waiter));
  }
}

bool Channel::close(Worker* worker) {
  const Guard guard(lock_, is_solo(worker));
  if (std::exchange(closed_, true)) return false;
  room_ = 0;
  for (Waiters* waiters : {&receivers_, &senders_}) {
    while (Waiter* waiter = claim_first(*waiters, is_solo(worker))) {
      serve(worker, *waiter, Outcome::kClosed);
    }
  }
  return true;
}

}  // namespace sluice::runtime
