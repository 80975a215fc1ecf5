// The sanitizers do not see Boost.Context's switches between stacks, so they are told of each.
#pragma once

#include <cstddef>

#if defined(__clang__)
#define SLUICE_ASAN __has_feature(address_sanitizer)
#define SLUICE_TSAN __has_feature(thread_sanitizer)
#else
#define SLUICE_ASAN __SANITIZE_ADDRESS__
#ifndef SLUICE_TSAN
#define SLUICE_TSAN __SANITIZE_THREAD__
#endif
#endif

#if SLUICE_ASAN
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#elif SLUICE_TSAN
#include <sanitizer/tsan_interface.h>
#endif

// For a function that is entered on one fiber and, as ThreadSanitizer sees it, left on another.
#define SLUICE_SWITCHES_STACKS __attribute__((no_sanitize("thread")))

namespace sluice::runtime {

#if SLUICE_ASAN

class SanitizedStack {
 public:
  ~SanitizedStack() {
    if (mapped_) __asan_unpoison_memory_region(bottom_, bytes_);
  }
  void created(void* bottom, size_t bytes) {
    bottom_ = bottom;
    bytes_ = bytes;
    mapped_ = true;
  }
  void adopt_thread() {
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &bottom_, &bytes_);
    pthread_attr_destroy(&attributes);
  }
  static void leave(SanitizedStack& from, SanitizedStack& to) {
    __sanitizer_start_switch_fiber(&from.fake_stack_, to.bottom_, to.bytes_);
  }
  void arrived() { __sanitizer_finish_switch_fiber(fake_stack_, nullptr, nullptr); }

 private:
  void* bottom_ = nullptr;
  size_t bytes_ = 0;
  void* fake_stack_ = nullptr;
  bool mapped_ = false;
};

#elif SLUICE_TSAN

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

 private:
  void* fiber_ = nullptr;
  bool owned_ = false;
};

#else

struct SanitizedStack {
  void created(void* /*bottom*/, size_t /*bytes*/) {}
  void adopt_thread() {}
  static void leave(SanitizedStack& /*from*/, SanitizedStack& /*to*/) {}
  void arrived() {}
};

#endif

}  // namespace sluice::runtime
