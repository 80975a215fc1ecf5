// The sanitizers do not see Boost.Context's switches between stacks, so they are told of each.
#pragma once

#include <cstddef>

#if defined(__clang__)
#define SLUICE_TSAN __has_feature(thread_sanitizer)
#elif !defined(SLUICE_TSAN)
#define SLUICE_TSAN __SANITIZE_THREAD__
#endif

#if SLUICE_TSAN
#include <sanitizer/tsan_interface.h>
#else
#include <pthread.h>
#endif

// For a function that is entered on one fiber and, as ThreadSanitizer sees it, left on another.
#define SLUICE_SWITCHES_STACKS __attribute__((no_sanitize("thread")))

namespace sluice::runtime {

#if SLUICE_TSAN

class SanitizedStack {
 public:
  ~SanitizedStack() {
    if (owned_) __tsan_destroy_fiber(fiber_);
  }
  void created(void* /*bottom*/, size_t /*bytes*/) {
    fiber_ = __tsan_create_fiber(0);
    owned_ = true;
  }
  void adopt_thread() { fiber_ = __tsan_get_current_fiber(); }
  SLUICE_SWITCHES_STACKS static void leave(SanitizedStack& /*from*/, SanitizedStack& to) {
    __tsan_switch_to_fiber(to.fiber_, 0);
  }
  void arrived() {}

  // For a stack that always returns to the stack that entered it. The outer stack reports both
  // switches, which keeps ThreadSanitizer's record of each call stack balanced.
  SLUICE_SWITCHES_STACKS void before_entering(SanitizedStack& outer) {
    outer.adopt_thread();
    __tsan_switch_to_fiber(fiber_, 0);
  }
  void entered(SanitizedStack& /*outer*/) {}
  void before_returning(SanitizedStack& /*outer*/, bool /*for_good*/) {}
  SLUICE_SWITCHES_STACKS static void returned_to(SanitizedStack& outer) {
    __tsan_switch_to_fiber(outer.fiber_, 0);
  }

 private:
  void* fiber_ = nullptr;
  bool owned_ = false;
};

#else

// Null unless the process has AddressSanitizer. A host may have it even if sluice was built
// without.
[[gnu::weak]] void asan_unpoison(const void* begin,
                                 size_t bytes) asm("__asan_unpoison_memory_region");
[[gnu::weak]] void asan_start_switch(void** fake_stack, const void* bottom,
                                     size_t bytes) asm("__sanitizer_start_switch_fiber");
[[gnu::weak]] void asan_finish_switch(void* fake_stack, const void** old_bottom,
                                      size_t* old_bytes) asm("__sanitizer_finish_switch_fiber");

class SanitizedStack {
 public:
  ~SanitizedStack() {
    if (mapped_ && asan_unpoison != nullptr) asan_unpoison(bottom_, bytes_);
  }
  void created(void* bottom, size_t bytes) {
    bottom_ = bottom;
    bytes_ = bytes;
    mapped_ = true;
  }
  void adopt_thread() {
    if (asan_start_switch == nullptr) return;
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &bottom_, &bytes_);
    pthread_attr_destroy(&attributes);
  }
  static void leave(SanitizedStack& from, SanitizedStack& to) {
    if (asan_start_switch != nullptr) asan_start_switch(&from.fake_stack_, to.bottom_, to.bytes_);
  }
  void arrived() {
    if (asan_finish_switch != nullptr) asan_finish_switch(fake_stack_, nullptr, nullptr);
  }

  // For a stack that always returns to the stack that entered it. entered() records the outer
  // stack's bounds.
  void before_entering(SanitizedStack& outer) { leave(outer, *this); }
  void entered(SanitizedStack& outer) {
    if (asan_finish_switch == nullptr) return;
    const void* bottom = nullptr;
    asan_finish_switch(fake_stack_, &bottom, &outer.bytes_);
    outer.bottom_ = const_cast<void*>(bottom);
  }
  void before_returning(SanitizedStack& outer, bool for_good) {
    if (asan_start_switch == nullptr) return;
    asan_start_switch(for_good ? nullptr : &fake_stack_, outer.bottom_, outer.bytes_);
  }
  static void returned_to(SanitizedStack& outer) { outer.arrived(); }

 private:
  void* bottom_ = nullptr;
  size_t bytes_ = 0;
  void* fake_stack_ = nullptr;
  bool mapped_ = false;
};

#endif

}  // namespace sluice::runtime
