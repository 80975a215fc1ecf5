#include "base/owner.h"

#include <pthread.h>

#include <chrono>
#include <memory>
#include <thread>

#include "base/spin_lock.h"

namespace sluice {
namespace {

// A list that only grows, and so needs no lock that a fork() could leave held.
constinit std::atomic<Owner*> newest_owner{nullptr};
constinit thread_local Owner* this_threads_owner = nullptr;

template <class Condition>
void spin_until(Condition holds) {
  constexpr int kSpinsBeforeYield = 256;
  for (int spins = 0; spins < kSpinsBeforeYield; ++spins) {
    if (holds()) return;
    relax_cpu();
  }
  while (!holds()) std::this_thread::yield();
}

auto count_as_visitor(std::atomic<int>& visitors) {
  ++visitors;
  const auto depart = [](std::atomic<int>* count) { --*count; };
  return std::unique_ptr<std::atomic<int>, decltype(depart)>(&visitors, depart);
}

}  // namespace

Owner& Owner::take(const void* group) {
  static constinit std::atomic<bool> watches_forks{false};
  if (!watches_forks.exchange(true)) pthread_atfork(nullptr, nullptr, forget_other_threads);
  for (Owner* owner = newest_owner; owner != nullptr; owner = owner->next_) {
    const void* none = nullptr;
    if (owner->group() == nullptr && owner->group_.compare_exchange_strong(none, group)) {
      return *owner;
    }
  }
  auto* made = new Owner;
  made->group_ = group;
  made->next_ = newest_owner;
  while (!newest_owner.compare_exchange_weak(made->next_, made)) relax_cpu();
  return *made;
}

void Owner::give_back() { group_ = nullptr; }

// Runs in a child of fork(), where the other threads would never answer or end their visits.
void Owner::forget_other_threads() {
  for (Owner* owner = newest_owner; owner != nullptr; owner = owner->next_) {
    owner->visitors_ = 0;
    if (owner != this_threads_owner) owner->leave();
  }
}

// Not inlined, since a fiber may change threads and a compiler may keep a thread_local's address.
[[gnu::noinline]] Owner* Owner::of_this_thread() { return this_threads_owner; }

void Owner::bind_to_this_thread() { this_threads_owner = this; }

void Owner::enter() {
  // A visitor increments `visitors_` and then reads `presence_`; here the order is the reverse. So
  // either the owner sees the visitor, or the visitor waits for an answer.
  for (presence_ = Presence::kInside; visitors_ > 0; presence_ = Presence::kInside) {
    presence_ = Presence::kLending;
    spin_until([&] { return visitors_ == 0; });
  }
}

void Owner::visit(FunctionRef<void()> action) {
  const Lending lending;
  const auto counted = count_as_visitor(visitors_);
  spin_until([&] { return presence_ != Presence::kInside; });
  action();
}

bool Owner::try_visit(FunctionRef<void()> action) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point give_up = Clock::now() + std::chrono::milliseconds(10);
  const auto counted = count_as_visitor(visitors_);
  bool answered = false;
  spin_until([&] {
    answered = presence_ != Presence::kInside;
    return answered || Clock::now() > give_up;
  });
  if (answered) action();
  return answered;
}

Lending::Lending() {
  Owner* own = Owner::of_this_thread();
  if (own == nullptr || own->presence_ != Owner::Presence::kInside) return;
  own->presence_.store(Owner::Presence::kLending, std::memory_order_release);
  lender_ = own;
}

}  // namespace sluice
