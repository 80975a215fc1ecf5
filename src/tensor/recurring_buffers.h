#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/spin_lock.h"

namespace sluice {

// Keeps large buffers beyond a pool's fixed room, once their size has proved to recur. So a
// training step that needs more than that room still touches no fresh page. Those kept and those in
// use stay within a quarter more than the most that was ever in use. Thread-safe.
class RecurringBuffers {
 public:
  static constexpr size_t kSizeClasses = size_t{4} * 32;

  // For every large buffer, wherever it comes from or goes to.
  void count_taken(size_t bytes);
  void count_returned(size_t bytes);

  // Null if none is kept.
  void* take(size_t size_class, size_t bytes);
  // Frees what would be too much, before the caller allocates a new one.
  void make_room(size_t bytes);
  // Keeps it or frees it.
  void give_back(void* buffer, size_t size_class);
  // Frees them all, and keeps no more.
  void close();

 private:
  struct Kept {
    Kept* next;
  };
  struct OfOneSize {
    Kept* kept = nullptr;
    size_t bytes = 0;
    uint64_t last_taken = 0;
    bool was_freed = false;
    bool recurs = false;
  };

  void* pop(OfOneSize& size);
  // One of the size that has gone unused for longest, if too much is kept.
  void* take_excess(size_t coming);

  SpinLock lock_;
  std::array<OfOneSize, kSizeClasses> sizes_;
  size_t in_use_ = 0;
  size_t most_in_use_ = 0;
  size_t kept_ = 0;
  uint64_t clock_ = 0;
  bool closed_ = false;
};

}  // namespace sluice
