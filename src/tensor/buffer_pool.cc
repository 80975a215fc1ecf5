#include "tensor/buffer_pool.h"

#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "base/fail.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/text.h"

namespace sluice {
namespace {

constexpr size_t kSmallestRecurring = size_t{256} << 10;
constexpr size_t kLargestRecurring = size_t{1} << 30;
constexpr size_t kLargestKept = size_t{32} << 20;
constexpr size_t kMostKept = size_t{128} << 20;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr int kMostClassesUp = 4;  // Allows a buffer of up to twice the size.

size_t class_of(size_t bytes) {
  const size_t last = std::max(bytes, 4 * BufferPool::kAlignment + 1) - 1;
  const size_t shift = std::bit_width(last) - 3;
  const size_t quarters = last >> shift;  // From 4 to 7.
  return 4 * shift + quarters - 4;
}

size_t room_of(size_t index) { return (index % 4 + 5) << (index / 4); }

// `room` is `bytes`, or that rounded up.
void* allocate_buffer(size_t bytes, size_t room) {
  // The system would grant an oversized allocation, and then kill the process once it is written.
  constexpr size_t kLeastDoubted = size_t{64} << 20;
  if (bytes >= kLeastDoubted && std::cmp_greater(bytes, usable_memory())) {
    fail<OutOfMemory>("out of memory: a tensor of {} is more than the {} that this process may use",
                      byte_size(static_cast<int64_t>(bytes)), byte_size(usable_memory()));
  }
  const bool huge = room >= 2 * kHugePage;
  void* buffer = nullptr;
  if (posix_memalign(&buffer, huge ? kHugePage : BufferPool::kAlignment, room) != 0) {
    fail<OutOfMemory>("out of memory for a tensor of {}", byte_size(static_cast<int64_t>(bytes)));
  }
  // Saves 511 page faults in 512 when the buffer is first written.
  if (huge) madvise(buffer, room, MADV_HUGEPAGE);
  return buffer;
}

}  // namespace

BufferPool::Buffer BufferPool::take(BufferPool* pool, size_t bytes) {
  if (pool == nullptr || bytes > kLargestRecurring) return {allocate_buffer(bytes, bytes)};
  const size_t own = class_of(bytes), room = room_of(own);
  Buffer buffer{pool->take_kept(own)};
  if (room < kSmallestRecurring) {
    return buffer.data != nullptr ? buffer : Buffer{allocate_buffer(bytes, room)};
  }
  if (buffer.data == nullptr) buffer.data = pool->recurring_.take(own, room);
  // Accepts a larger buffer; otherwise batches of many lengths would each allocate and keep their
  // own set.
  for (uint8_t up = 1; buffer.data == nullptr && up <= kMostClassesUp; ++up) {
    buffer = {pool->take_kept(own + up), up};
  }
  if (buffer.data == nullptr) {
    pool->recurring_.make_room(room);
    buffer = {allocate_buffer(bytes, room)};
  }
  pool->recurring_.count_taken(room_of(own + buffer.classes_up));
  return buffer;
}

void* BufferPool::take_kept(size_t index) {
  SizeClass& size_class = classes_[index];
  const std::lock_guard lock(size_class.lock);
  if (size_class.free == nullptr) return nullptr;
  kept_bytes_.fetch_sub(room_of(index), std::memory_order_relaxed);
  return std::exchange(size_class.free, size_class.free->next);
}

void BufferPool::give_back(BufferPool* pool, Buffer buffer, size_t bytes) {
  if (pool == nullptr || bytes > kLargestRecurring || !pool->process_.is_this_one())
    return std::free(buffer.data);
  const size_t index = class_of(bytes) + buffer.classes_up, room = room_of(index);
  const bool is_large = room >= kSmallestRecurring;
  if (is_large) pool->recurring_.count_returned(room);
  if (room <= kLargestKept) {
    SizeClass& size_class = pool->classes_[index];
    const std::lock_guard lock(size_class.lock);
    if (!pool->closed_ && pool->kept_bytes_ + room <= kMostKept) {
      pool->kept_bytes_.fetch_add(room, std::memory_order_relaxed);
      size_class.free = new (buffer.data) FreeBuffer{size_class.free};
      return;
    }
  }
  is_large ? pool->recurring_.give_back(buffer.data, index) : std::free(buffer.data);
}

void BufferPool::close() {
  if (!process_.is_this_one()) return;
  closed_ = true;
  recurring_.close();
  for (SizeClass& size_class : classes_) {
    const std::lock_guard lock(size_class.lock);
    while (size_class.free != nullptr) {
      std::free(std::exchange(size_class.free, size_class.free->next));
    }
  }
}

}  // namespace sluice
