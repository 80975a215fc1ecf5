// Biased ownership. An atomic instruction costs as much as all the rest of a message, so a thing
// that one thread uses most belongs to that thread, which uses it with plain loads and stores. Any
// other thread must first visit the owner: ask, and wait until the owner is between two uses.
//
// membarrier() would spare the owner from answering, but it interrupts every core of the process,
// and sandboxes refuse it.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/function_ref.h"

namespace sluice {

// One thread's identity as an owner. Things outlive their owners' threads, so an Owner that was
// taken is never freed: the next thread to take it inherits them.
// The alignment leaves the lowest byte of its address free for flags.
class alignas(256) Owner {
 public:
  // It starts outside. `group` is any address that tells which owners work together.
  static Owner& take(const void* group);
  void give_back();
  // Null on a thread that has called no bind_to_this_thread().
  static Owner* of_this_thread();
  void bind_to_this_thread();

  const void* group() const { return group_.load(std::memory_order_relaxed); }
  uintptr_t address() const { return reinterpret_cast<uintptr_t>(this); }
  // Ignores the flags.
  static Owner* at(uintptr_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address shares an atomic word with flags.
    return reinterpret_cast<Owner*>(address & ~uintptr_t{alignof(Owner) - 1});
  }

  // These are for its own thread, which uses its things only between enter() and leave(), and
  // meanwhile answers its visitors soon, by calling enter() again.
  void enter();
  void leave() { presence_ = Presence::kOutside; }
  // Cheaper, but the thread's later loads may come before others see it.
  void leave_unordered() { presence_.store(Presence::kOutside, std::memory_order_release); }
  bool has_visitors() const { return visitors_.load(std::memory_order_relaxed) > 0; }

  bool is_outside() const { return presence_ == Presence::kOutside; }

  // Calls `action` while the owner uses none of its things. Other visitors may be there too.
  // The caller holds no lock, since the owner may need that before it can answer. The caller's own
  // things are lent throughout, or two owners that visit each other would wait for ever.
  void visit(FunctionRef<void()> action);
  // For a caller that holds locks. It lends nothing, and returns false if no answer comes soon.
  bool try_visit(FunctionRef<void()> action);

 private:
  friend class Lending;
  enum class Presence : uint8_t { kOutside, kLending, kInside };

  static void forget_other_threads();

  std::atomic<Presence> presence_{Presence::kOutside};
  std::atomic<int> visitors_{0};
  alignas(64) std::atomic<const void*> group_{nullptr};  // Null while it is not taken.
  Owner* next_ = nullptr;
};

// While one lives, the calling thread's things may be visited without its answer. It goes around
// whatever may wait for another thread, the host's code included. The thread holds no spin lock.
class Lending {
 public:
  Lending();
  Lending(const Lending&) = delete;
  Lending& operator=(const Lending&) = delete;
  ~Lending() {
    if (lender_ != nullptr) lender_->enter();
  }

 private:
  Owner* lender_ = nullptr;
};

}  // namespace sluice
