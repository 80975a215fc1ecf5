#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/fork.h"
#include "base/spin_lock.h"
#include "sluice/detail/object.h"
#include "tensor/recurring_buffers.h"

namespace sluice {

using detail::Object;
using detail::Ref;

// Keeps freed buffers for reuse, so that a training step touches no fresh page. Every buffer in use
// holds a reference, which lets tensors outlive the executor that owns the pool. Thread-safe.
class BufferPool final : public Object {
 public:
  static constexpr size_t kAlignment = 64;

  struct Buffer {
    void* data;
    uint8_t classes_up = 0;  // How many size classes larger than requested the buffer is.
  };

  ~BufferPool() override { close(); }

  // Both work without a pool too: pass null.
  static Buffer take(BufferPool* pool, size_t bytes);
  static void give_back(BufferPool* pool, Buffer buffer, size_t bytes);

  // Frees what is kept, and keeps nothing from now on.
  void close();

 private:
  struct FreeBuffer {
    FreeBuffer* next;
  };
  struct alignas(kAlignment) SizeClass {
    SpinLock lock;
    FreeBuffer* free = nullptr;
  };

  void* take_kept(size_t index);

  // Four classes for each power of two.
  std::array<SizeClass, RecurringBuffers::kSizeClasses> classes_;
  RecurringBuffers recurring_;
  std::atomic<size_t> kept_bytes_{0};
  std::atomic<bool> closed_{false};
  // A child of fork() may drop tensors, but must not wait for a lock that a worker held.
  const MakingProcess process_;
};

}  // namespace sluice
