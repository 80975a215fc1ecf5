#include "tensor/recurring_buffers.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <new>
#include <utility>

namespace sluice {

void RecurringBuffers::count_taken(size_t bytes) {
  const std::lock_guard lock(lock_);
  most_in_use_ = std::max(most_in_use_, in_use_ += bytes);
}

void RecurringBuffers::count_returned(size_t bytes) {
  const std::lock_guard lock(lock_);
  in_use_ -= bytes;
}

void* RecurringBuffers::take(size_t size_class, size_t bytes) {
  const std::lock_guard lock(lock_);
  OfOneSize& own = sizes_[size_class];
  own.bytes = bytes;
  own.last_taken = ++clock_;
  own.recurs = own.was_freed;
  return own.kept != nullptr ? pop(own) : nullptr;
}

void RecurringBuffers::make_room(size_t bytes) {
  while (void* excess = take_excess(bytes)) std::free(excess);
}

void* RecurringBuffers::pop(OfOneSize& size) {
  kept_ -= size.bytes;
  return std::exchange(size.kept, size.kept->next);
}

void* RecurringBuffers::take_excess(size_t coming) {
  const std::lock_guard lock(lock_);
  const size_t needed = in_use_ + coming, most = std::max(most_in_use_, needed);
  if (kept_ == 0 || (!closed_ && kept_ + needed <= most + most / 4)) return nullptr;
  return pop(*std::ranges::min_element(sizes_, {}, [](const OfOneSize& size) {
    return std::pair(size.kept == nullptr, size.last_taken);
  }));
}

void RecurringBuffers::give_back(void* buffer, size_t size_class) {
  {
    const std::lock_guard lock(lock_);
    OfOneSize& own = sizes_[size_class];
    if (own.recurs && !closed_) {
      own.kept = new (buffer) Kept{own.kept};
      kept_ += own.bytes;
      return;
    }
    own.was_freed = true;
  }
  std::free(buffer);
}

void RecurringBuffers::close() {
  {
    const std::lock_guard lock(lock_);
    closed_ = true;
  }
  make_room(0);
}

}  // namespace sluice
