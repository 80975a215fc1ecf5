#include "base/memory.h"

#include <new>

#include "base/fail.h"
#include "base/text.h"

namespace sluice {

bool is_out_of_memory(const std::exception& error) {
  return dynamic_cast<const OutOfMemory*>(&error) != nullptr ||
         dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
}

void MemoryBudget::take(int64_t bytes) {
  int64_t before = used();
  do {
    if (bytes > limit_ - before) {
      fail<OutOfMemory>("out of memory: {} more, with {} in use, would pass the memory limit of {}",
                        byte_size(bytes), byte_size(before), byte_size(limit_));
    }
  } while (!used_.compare_exchange_weak(before, before + bytes, std::memory_order_relaxed));
}

void MemoryCharge::settle(int64_t bytes) {
  if (!budget_) budget_ = detail::Ref<MemoryBudget>::share(MemoryBudget::current());
  budget_->take(bytes - bytes_);
  bytes_ = bytes;
}

}  // namespace sluice
