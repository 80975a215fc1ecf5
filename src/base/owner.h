// Biased ownership. An atomic instruction costs as much as all the rest of a message, so an object
// that one thread uses most belongs to that thread, which accesses it with plain loads and stores.
// Any other thread must first "visit" the owner: ask for access, and wait until the owner is
// between two uses.
//
// With membarrier() the owner would not have to answer, but that call interrupts every core of the
// process, and sandboxes refuse it.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/function_ref.h"

namespace sluice {

// One thread's identity as an owner. Owned objects can outlive the thread, so an Owner is never
// freed: the next thread to take it inherits its objects. The alignment leaves the lowest byte of
// its address free for flags.
class alignas(256) Owner {
 public:
  // The owner starts outside, as after leave(). `group` is any address that identifies a set of
  // owners that work together.
  static Owner& take(const void* group);
  void give_back();
  // Null on a thread that has not called bind_to_this_thread().
  static Owner* of_this_thread();
  void bind_to_this_thread();

  const void* group() const { return group_.load(std::memory_order_relaxed); }
  uintptr_t address() const { return reinterpret_cast<uintptr_t>(this); }
  // Ignores the flags.
  static Owner* at(uintptr_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address shares an atomic word with flags.
    return reinterpret_cast<Owner*>(address & ~uintptr_t{alignof(Owner) - 1});
  }

  // Only for the owning thread. It may use its objects only between enter() and leave(), and in
  // between must answer visitors promptly by calling enter() again.
  void enter();
  void leave() { presence_ = Presence::kOutside; }
  // Cheaper than leave(), but the thread's later loads may be reordered before the store.
  void leave_unordered() { presence_.store(Presence::kOutside, std::memory_order_release); }
  bool has_visitors() const { return visitors_.load(std::memory_order_relaxed) > 0; }

  bool is_outside() const { return presence_ == Presence::kOutside; }

  // Calls `action` while the owner is using none of its objects. Other visitors may run
  // concurrently. The caller must hold no lock, since the owner may need it before it can answer.
  // The caller's own objects are lent throughout; otherwise two owners that visit each other would
  // deadlock.
  void visit(FunctionRef<void()> action);
  // Like visit(), for a caller that holds locks. Lends nothing, and returns false if the owner does
  // not answer soon.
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

// While a Lending exists, visitors may use the calling thread's objects without waiting for an
// answer. Put one around anything that may wait for another thread, including host code. The thread
// must hold no spin lock.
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
