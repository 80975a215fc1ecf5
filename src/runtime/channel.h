#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/memory.h"
#include "runtime/list.h"
#include "runtime/word.h"
#include "runtime/worker.h"

namespace sluice::runtime {

class Channel;

// Where a message comes from or goes to. A message stays in its sender's frame until it is taken,
// so a send that does not happen has neither copied nor moved anything.
struct Message {
  Word* words;
  // For a send: which of `words` make the message. If null they stand in a row, and are moved.
  const Field* fields = nullptr;
};

// A task's place in one channel's queue.
struct Waiter : Link<Channel> {
  Task* task;
  Channel* channel;
  Message message;
  bool sends;
  bool queued;
};

// Is told of a channel's messages, in their order and under its lock.
class Probe {
 public:
  virtual ~Probe() = default;
  // `held` is how many the channel holds afterwards.
  virtual void sent(const Waiter& sender, const Word* message, uint32_t held) = 0;
  virtual void received(const Waiter& receiver, uint32_t held) = 0;
};

// A queue of messages of `width` words, with the tasks that wait to send or receive. In every
// method `worker` is the caller's, or null on a thread that is not a worker.
class Channel : public detail::Object {
 public:
  // `object_words` lists the words of a message that are objects, and outlives the channel's
  // messages: a class that owns it calls drop_messages() in its destructor.
  Channel(uint32_t width, std::span<const uint32_t> object_words, uint32_t capacity);
  ~Channel() override { drop_messages(); }

  uint32_t capacity() const { return capacity_; }
  // Before anything else uses the channel, and only where solo is forbidden.
  void set_probe(std::unique_ptr<Probe> probe) { probe_ = std::move(probe); }
  Probe* probe() const { return probe_.get(); }

  // Sends or receives as `waiter` says, or else parks its task. One that is then woken by anything
  // but this channel calls withdraw().
  Outcome transfer(Worker* worker, Waiter& waiter);
  void withdraw(Worker* worker, Waiter& waiter);
  // Returns false if it was closed already.
  bool close(Worker* worker);

  // The commonest cases of transfer() for a message of one word, small enough to inline. They
  // return false if the general one is needed.
  bool quick_send(Worker& worker, Word word);
  bool quick_recv(Worker& worker, Word* words);

  // For a select or an inspection, which holds the lock unless it is solo.
  SpinLock& lock() { return lock_; }
  Outcome attempt(Worker* worker, const Waiter& waiter) {
    return waiter.sends ? attempt_send(worker, waiter) : attempt_recv(worker, waiter);
  }
  void enqueue(Waiter& waiter) {
    waiter.queued = true;
    (waiter.sends ? senders_ : receivers_).push_back(waiter);
  }
  bool closed() const { return closed_; }
  uint32_t size() const { return tail_ - head_; }
  // The oldest has index 0.
  const Word* message(uint32_t index) const { return slot(head_ + index); }

 protected:
  void drop_messages();

 private:
  using Waiters = List<Waiter, Channel>;

  static Waiter* claim_first(Waiters& waiters, bool solo);
  // Wakes the task of a waiter that the caller has claimed.
  static void serve(Worker* worker, const Waiter& waiter, Outcome outcome);

  bool is_solo(const Worker* worker) const {
    const bool solo = worker != nullptr && worker->solo();
    SLUICE_ASSERT(!solo || !used_by_thread_, "a solo worker shares no channel with another thread");
    SLUICE_ASSERT(!solo || !probe_, "a channel has a probe only where solo is forbidden");
    return solo;
  }

  Word* slot(uint32_t position) const { return &ring_[size_t{position & mask_} * width_]; }
  void gather(Word* to, const Message& from) const;
  Outcome attempt_send(Worker* worker, const Waiter& sender);
  Outcome attempt_recv(Worker* worker, const Waiter& receiver);
  void hand_over(const Waiter& sender, const Waiter& receiver);
  void push(const Waiter& sender);
  void grow();

  SpinLock lock_;
  bool closed_ = false;
  std::atomic<bool> used_by_thread_{false};  // Set only for the assertions.
  const uint32_t width_;
  // Positions run on and wrap. The ring starts small if the capacity is huge, and `room_` is how
  // many messages it may hold for now, or 0 once the channel is closed.
  uint32_t head_ = 0;
  uint32_t tail_ = 0;
  uint32_t room_ = 0;
  uint32_t mask_ = 0;
  const uint32_t capacity_;
  std::unique_ptr<Word[]> ring_;
  Waiters receivers_;
  Waiters senders_;
  const std::span<const uint32_t> object_words_;
  std::unique_ptr<Probe> probe_;
  MemoryCharge charge_;
};

// Waiters that cannot be claimed belong to tasks that something else has woken.
inline Waiter* Channel::claim_first(Waiters& waiters, bool solo) {
  while (!waiters.empty()) {
    Waiter& waiter = waiters.front();
    waiters.pop_front();
    waiter.queued = false;
    if (waiter.task->claim(solo)) {
      waiter.task->served = &waiter;
      return &waiter;
    }
  }
  return nullptr;
}

inline bool Channel::quick_send(Worker& worker, Word word) {
  SLUICE_ASSERT(width_ == 1, "a quick send is of one word");
  if (!is_solo(&worker)) return false;
  if (Waiter* receiver = claim_first(receivers_, true)) {
    *receiver->message.words = word;
    wake(&worker, *receiver->task, Outcome::kDone);
    return true;
  }
  if (size() >= room_) return false;
  ring_[tail_++ & mask_] = word;
  return true;
}

inline bool Channel::quick_recv(Worker& worker, Word* words) {
  if (!is_solo(&worker) || head_ == tail_ || width_ != 1 || !senders_.empty()) return false;
  *words = ring_[head_++ & mask_];
  return true;
}

}  // namespace sluice::runtime
