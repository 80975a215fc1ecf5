#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/memory.h"
#include "base/spin_lock.h"
#include "runtime/list.h"
#include "runtime/readiness.h"
#include "runtime/word.h"
#include "runtime/worker.h"

namespace sluice::runtime {

class Channel;

// Where a message comes from or goes to. A message stays in its sender's frame until it is taken,
// so a send that does not happen has neither copied nor moved anything.
struct Message {
  Word* words;
  // For a send: which of `words` form the message. If null, they are consecutive and are moved.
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

// Observes a channel's messages, in order and one at a time.
class Probe {
 public:
  virtual ~Probe() = default;
  // `held` is the number of messages in the channel afterwards.
  virtual void sent(const Waiter& sender, const Word* message, uint32_t held) = 0;
  virtual void received(const Waiter& receiver, uint32_t held) = 0;
};

// A queue of messages of `width` words, with the tasks that wait to send or receive. In every
// method `worker` is the caller's, or null on a thread that is not a worker.
//
// A channel is either shared, and used under its lock, or owned by one worker, which takes no lock.
// Any other thread first visits the owner and makes the channel shared. A worker that then uses the
// channel many times in a row becomes its owner; that threshold doubles each time an owner loses
// the channel. The owner changes only under the lock.
class Channel : public detail::Object {
 public:
  // Gives exclusive use of the channel for the guard's lifetime.
  class Exclusive {
   public:
    Exclusive(Channel& channel, Worker* worker) {
      if (worker != nullptr && channel.belongs_to(*worker)) return;
      channel.share_and_lock(worker);
      locked_ = &channel;
    }
    Exclusive(const Exclusive&) = delete;
    Exclusive& operator=(const Exclusive&) = delete;
    ~Exclusive() {
      if (locked_ != nullptr) locked_->unlock();
    }

   private:
    Channel* locked_ = nullptr;
  };

  // If its messages hold objects, a derived class calls drop_messages() in its destructor.
  Channel(uint32_t width, uint32_t capacity);

  uint32_t capacity() const { return capacity_; }
  // Call these three in this order, before any other use. A new channel is shared.
  void set_probe(std::unique_ptr<Probe> probe) { probe_ = std::move(probe); }
  void keep_shared() { patience_ = kForEver; }
  void give_to(Worker& worker);  // No effect unless worker.takes_channels().
  Probe* probe() const { return probe_.get(); }

  // Tracks whether a send, or a receive, could proceed without waiting. After the first call the
  // channel stays shared, so that every change ends with unlock(). Not for worker threads.
  std::shared_ptr<Readiness> readiness(bool sends);

  // Sends or receives as `waiter` says, or else parks its task. A parked task that is woken by
  // anything other than this channel must call withdraw().
  Outcome transfer(Worker* worker, Waiter& waiter);
  void withdraw(Worker* worker, Waiter& waiter) {
    const Exclusive exclusive(*this, worker);
    if (std::exchange(waiter.queued, false)) {
      (waiter.sends ? senders_ : receivers_).erase(Waiters::s_iterator_to(waiter));
    }
  }
  // Returns false if it was closed already.
  bool close(Worker* worker);

  // Inlinable fast paths of transfer() for a one-word message. They return false if transfer() is
  // needed, which it always is if the caller is not the owner or the channel has a probe.
  bool quick_send(Worker& worker, Word word);
  bool quick_recv(Worker& worker, Word* words);

  // The offsets of the members that the fast paths use, for their machine-code versions.
  struct Layout {
    // The list is empty if its first link points to its end.
    struct Waiters {
      int first;
      int end;
    };

    int holder, head, tail, room, mask, ring;
    Waiters receivers, senders;
  };
  static Layout layout();

  bool belongs_to(const Worker& worker) const {
    return (holder_.load(std::memory_order_relaxed) & ~kNotQuick) == worker.owner().address();
  }
  // Takes the channel from its owner, if it has one. As with any visit, the caller must hold no
  // lock, and may lose its own channels meanwhile.
  void share(Worker* worker);
  // Returns false, without locking, if the channel has an owner.
  bool lock_if_shared(Worker* worker);
  // For a caller that has stopped that scheduler's world, and may hold other channels' locks.
  bool try_lock_in_stopped_world(const Scheduler& stopped);
  void unlock() {
    if (watched_) [[unlikely]]
      return unlock_and_notify();
    lock_.unlock();
  }
  // For a caller that holds other locks too.
  void unlock(Notices& notices) {
    if (watched_) [[unlikely]]
      update_readiness(notices);
    lock_.unlock();
  }

  // The methods below require the caller to own the channel or hold its lock.
  Outcome attempt(Worker* worker, const Waiter& waiter) {
    return waiter.sends ? attempt_send(worker, waiter) : attempt_recv(worker, waiter);
  }
  // A quick test that is true only if attempt() would do nothing.
  bool would_wait(bool sends) const {
    return !closed_ &&
           (sends ? receivers_.empty() && size() == capacity_ : senders_.empty() && size() == 0);
  }
  void enqueue(Waiter& waiter) {
    waiter.queued = true;
    (waiter.sends ? senders_ : receivers_).push_back(waiter);
  }
  bool closed() const { return closed_; }
  uint32_t size() const { return tail_ - head_; }
  // The oldest has index 0.
  const Word* message(uint32_t index) const { return slot(head_ + index); }
  // Moves the messages at these ascending indices to the front. The others keep their order.
  void bring_forward(std::span<const uint32_t> indices);

 protected:
  // `object_words` lists the words of a message that are objects.
  void drop_messages(std::span<const uint32_t> object_words);

 private:
  using Waiters = List<Waiter, Channel>;

  struct Watched {
    std::shared_ptr<Readiness> to_send;
    std::shared_ptr<Readiness> to_recv;
  };

  // Flags in `holder_`.
  static constexpr uintptr_t kShared = 1;
  static constexpr uintptr_t kNotQuick = 2;
  static constexpr uint16_t kForEver = 0;

  static Waiter* claim_first(Waiters& waiters, const Worker* worker);

  Owner* owner() const {
    const uintptr_t holder = holder_.load(std::memory_order_relaxed);
    return (holder & kShared) != 0 ? nullptr : Owner::at(holder);
  }
  bool is_quick_for(const Worker& worker) const {
    return holder_.load(std::memory_order_relaxed) == worker.owner().address();
  }
  void share_and_lock(Worker* worker);
  void disown();
  void update_readiness(Notices& notices);
  void unlock_and_notify();
  void count_use(Worker* worker);
  Outcome transfer_shared(Worker* worker, Waiter& waiter);
  Outcome attempt_or_park(Worker* worker, Waiter& waiter, const Owner* owner);

  Word* slot(uint32_t position) const { return &ring_[size_t{position & mask_} * width_]; }
  void gather(Word* to, const Message& from) const;
  Outcome attempt_send(Worker* worker, const Waiter& sender);
  Outcome attempt_recv(Worker* worker, const Waiter& receiver);
  void hand_over(const Waiter& sender, const Waiter& receiver);
  void push(const Waiter& sender);
  void grow();

  SpinLock lock_;
  bool closed_ = false;
  uint16_t streak_ = 0;  // Consecutive uses by one worker while the channel is shared.
  // The address of the Owner or, with kShared set, of the Owner of the last worker to use it.
  std::atomic<uintptr_t> holder_{kShared};
  uint16_t patience_ = 4;  // The streak at which a worker becomes the owner.
  const uint32_t width_;
  // Positions only increase, and wrap around. The ring starts small if the capacity is huge.
  // `room_` is how many messages fit without growing, or 0 once the channel is closed.
  uint32_t head_ = 0;
  uint32_t tail_ = 0;
  uint32_t room_ = 0;
  uint32_t mask_ = 0;
  const uint32_t capacity_;
  std::unique_ptr<Word[]> ring_;
  Waiters receivers_;
  Waiters senders_;
  std::unique_ptr<Probe> probe_;
  std::unique_ptr<Watched> watched_;
  MemoryCharge charge_;
};

// Waiters that cannot be claimed belong to tasks that something else has woken.
[[gnu::always_inline]] inline Waiter* Channel::claim_first(Waiters& waiters, const Worker* worker) {
  while (!waiters.empty()) {
    Waiter& waiter = waiters.front();
    waiters.pop_front();
    waiter.queued = false;
    if (waiter.task->claim(worker == nullptr ? nullptr : &worker->owner())) {
      waiter.task->served = &waiter;
      return &waiter;
    }
  }
  return nullptr;
}

[[gnu::always_inline]] inline bool Channel::quick_send(Worker& worker, Word word) {
  SLUICE_ASSERT(width_ == 1, "a quick send is of one word");
  if (!is_quick_for(worker)) return false;
  if (Waiter* receiver = claim_first(receivers_, &worker)) {
    *receiver->message.words = word;
    wake(&worker, *receiver->task, Outcome::kDone);
    return true;
  }
  if (size() >= room_) return false;
  ring_[tail_++ & mask_] = word;
  return true;
}

inline bool Channel::quick_recv(Worker& worker, Word* words) {
  if (!is_quick_for(worker) || head_ == tail_ || !senders_.empty()) return false;
  *words = ring_[head_++ & mask_];
  return true;
}

}  // namespace sluice::runtime
