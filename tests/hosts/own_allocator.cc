// An operator new whose memory no other operator delete can free, and the reverse.
#include <cstddef>
#include <cstdlib>
#include <new>

constexpr size_t kHeaderBytes = alignof(std::max_align_t) * 2;

void* operator new(size_t bytes) {
  auto* block = static_cast<char*>(std::calloc(1, kHeaderBytes + bytes));
  if (block == nullptr) throw std::bad_alloc();
  return block + kHeaderBytes;
}

void operator delete(void* memory) noexcept {
  if (memory != nullptr) std::free(static_cast<char*>(memory) - kHeaderBytes);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
