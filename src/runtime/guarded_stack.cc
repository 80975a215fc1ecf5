#include "runtime/guarded_stack.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "base/fail.h"
#include "base/memory.h"

namespace sluice::runtime {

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

}  // namespace sluice::runtime
