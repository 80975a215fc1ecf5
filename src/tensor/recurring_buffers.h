#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/spin_lock.h"

namespace sluice {

// Keeps large buffers beyond the pool's fixed capacity once their size has recurred, so that a
// training step that needs more than that capacity still touches no fresh page. Kept and in-use
// bytes together stay within 1.25 times the peak in use. Thread-safe.
class RecurringBuffers {
 public:
  static constexpr size_t kSizeClasses = size_t{4} * 32;

  // Call these for every large buffer, whether or not this class keeps it.
  void count_taken(size_t bytes);
  void count_returned(size_t bytes);

  // Null if none is kept.
  void* take(size_t size_class, size_t bytes);
  // Frees kept buffers as needed to stay within the bound. Call before allocating a new buffer.
  void make_room(size_t bytes);
  // Keeps or frees the buffer.
  void give_back(void* buffer, size_t size_class);
  // Frees all kept buffers, and keeps no more.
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
  // If too much is kept, removes and returns a buffer of the least recently used size.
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
