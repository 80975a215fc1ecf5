// An operator new whose memory no other operator delete can free, and the reverse.
#include <cstddef>
#include <cstdlib>
#include <new>

constexpr size_t kHeaderBytes = alignof(std::max_align_t) * 2;

// Both forms, since AddressSanitizer's version of this one does not call the other.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  auto* block = static_cast<char*>(std::calloc(1, kHeaderBytes + bytes));
  return block == nullptr ? nullptr : block + kHeaderBytes;
}

void* operator new(size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept {
  if (memory != nullptr) std::free(static_cast<char*>(memory) - kHeaderBytes);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
