#include "runtime/channel.h"

#include <algorithm>
#include <bit>

namespace sluice::runtime {

Channel::Channel(uint32_t width, uint32_t capacity) : width_(width), capacity_(capacity) {
  charge_.set(sizeof(Channel));
  if (capacity > 0) grow();
}

Channel::Layout Channel::layout() {
  static_assert(sizeof(ring_) == sizeof(Word*));
  const UnderBudget uncounted(nullptr);
  Channel sample(1, 0);
  const auto offset = [&](const void* member) {
    return static_cast<int>(static_cast<const char*>(member) -
                            reinterpret_cast<const char*>(&sample));
  };
  const auto of_waiters = [&](Waiters& waiters) -> Layout::Waiters {
    const auto* end = waiters.end().pointed_node();
    return {offset(static_cast<const void*>(&end->next_)), offset(end)};
  };
  return {offset(&sample.holder_),       offset(&sample.head_),      offset(&sample.tail_),
          offset(&sample.room_),         offset(&sample.mask_),      offset(&sample.ring_),
          of_waiters(sample.receivers_), of_waiters(sample.senders_)};
}

void Channel::drop_messages(std::span<const uint32_t> object_words) {
  if (object_words.empty()) return;
  for (; head_ != tail_; ++head_) {
    for (const uint32_t index : object_words) drop(slot(head_)[index]);
  }
}

[[gnu::noinline]] void Channel::grow() {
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

void Channel::bring_forward(std::span<const uint32_t> indices) {
  if (indices.empty()) return;
  std::vector<Word> chosen;
  std::vector<Word> others;
  auto next = indices.begin();
  for (uint32_t i = 0; i <= indices.back(); ++i) {
    std::vector<Word>& part = i == *next ? chosen : others;
    part.insert(part.end(), message(i), message(i) + width_);
    if (i == *next) ++next;
  }
  chosen.insert(chosen.end(), others.begin(), others.end());
  for (uint32_t i = 0; i <= indices.back(); ++i) {
    std::copy_n(chosen.data() + size_t{i} * width_, width_, slot(head_ + i));
  }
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

inline void Channel::push(const Waiter& sender) {
  SLUICE_ASSERT(size() < room_, "a channel holds no more than it has room for");
  Word* last = slot(tail_++);
  gather(last, sender.message);
  if (probe_) [[unlikely]]
    probe_->sent(sender, last, size());
}

[[gnu::flatten]] Outcome Channel::attempt_send(Worker* worker, const Waiter& sender) {
  if (closed_) return Outcome::kClosed;
  if (Waiter* receiver = claim_first(receivers_, worker)) {
    hand_over(sender, *receiver);
    wake(worker, *receiver->task, Outcome::kDone);
    return Outcome::kDone;
  }
  if (size() == capacity_) return Outcome::kWouldWait;
  if (size() == room_) [[unlikely]]
    grow();
  push(sender);
  return Outcome::kDone;
}

[[gnu::flatten]] Outcome Channel::attempt_recv(Worker* worker, const Waiter& receiver) {
  const bool buffered = head_ != tail_;
  if (buffered) {
    gather(receiver.message.words, {slot(head_++)});
    if (probe_) [[unlikely]]
      probe_->received(receiver, size());
  }
  if (Waiter* sender = claim_first(senders_, worker)) {
    // A waiting sender's message goes behind the buffered ones, to keep the order.
    buffered ? push(*sender) : hand_over(*sender, receiver);
    wake(worker, *sender->task, Outcome::kDone);
    return Outcome::kDone;
  }
  if (buffered) return Outcome::kDone;
  return closed_ ? Outcome::kClosed : Outcome::kWouldWait;
}

inline Outcome Channel::attempt_or_park(Worker* worker, Waiter& waiter, const Owner* owner) {
  const Outcome outcome = attempt(worker, waiter);
  if (outcome != Outcome::kWouldWait) return outcome;
  if (!waiter.task->begin_wait(owner)) return Outcome::kCancelled;
  enqueue(waiter);
  return Outcome::kParked;
}

[[gnu::noinline]] Outcome Channel::transfer_shared(Worker* worker, Waiter& waiter) {
  const Exclusive exclusive(*this, worker);
  return attempt_or_park(worker, waiter, nullptr);
}

[[gnu::flatten]] Outcome Channel::transfer(Worker* worker, Waiter& waiter) {
  if (worker == nullptr || !belongs_to(*worker)) [[unlikely]]
    return transfer_shared(worker, waiter);
  return attempt_or_park(worker, waiter, &worker->owner());
}

bool Channel::close(Worker* worker) {
  const Exclusive exclusive(*this, worker);
  if (std::exchange(closed_, true)) return false;
  room_ = 0;
  for (Waiters* waiters : {&receivers_, &senders_}) {
    while (Waiter* waiter = claim_first(*waiters, worker)) {
      wake(worker, *waiter->task, Outcome::kClosed);
    }
  }
  return true;
}

}  // namespace sluice::runtime
