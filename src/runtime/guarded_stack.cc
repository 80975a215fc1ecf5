#include "runtime/guarded_stack.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/fail.h"
#include "base/memory.h"

namespace sluice::runtime {
namespace {

constexpr size_t kPooledGuardBytes = size_t{256} << 10;

void unmap_pooled(boost::context::stack_context& stack) {
  GuardedStack{stack.size, kPooledGuardBytes}.deallocate(stack);
}

}  // namespace

boost::context::stack_context GuardedStack::allocate() const {
  void* base = mmap(nullptr, guard_bytes + bytes, PROT_NONE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED)
    fail<OutOfMemory>("cannot map a stack for a fiber: {}", std::strerror(errno));
  char* bottom = static_cast<char*>(base) + guard_bytes;
  if (mprotect(bottom, bytes, PROT_READ | PROT_WRITE) != 0) {
    const int cause = errno;
    munmap(base, guard_bytes + bytes);
    fail<OutOfMemory>("cannot map a stack for a fiber: {}", std::strerror(cause));
  }
  sanitized->created(bottom, bytes);
  boost::context::stack_context stack;
  stack.size = bytes;
  stack.sp = bottom + bytes;
  return stack;
}

void GuardedStack::deallocate(boost::context::stack_context& stack) const noexcept {
  munmap(static_cast<char*>(stack.sp) - guard_bytes - bytes, guard_bytes + bytes);
}

StackPool::~StackPool() {
  while (count_ > 0) unmap_pooled(kept_[--count_]);
}

boost::context::stack_context StackPool::take(size_t bytes, SanitizedStack& sanitized) {
  const auto page = static_cast<size_t>(getpagesize());
  bytes = (bytes + page - 1) / page * page;
  std::unique_lock lock(lock_);
  for (size_t i = count_; i-- > 0;) {
    if (kept_[i].size != bytes) continue;
    const boost::context::stack_context stack = std::exchange(kept_[i], kept_[count_ - 1]);
    --count_;
    lock.unlock();
    sanitized.created(static_cast<char*>(stack.sp) - bytes, bytes);
    return stack;
  }
  lock.unlock();
  return GuardedStack{bytes, kPooledGuardBytes, &sanitized}.allocate();
}

void StackPool::give_back(boost::context::stack_context stack) noexcept {
  std::unique_lock lock(lock_);
  if (count_ < kept_.size()) {
    kept_[count_++] = stack;
    return;
  }
  lock.unlock();
  unmap_pooled(stack);
}

}  // namespace sluice::runtime
