// Boost.Lockfree keeps tags in the upper bits of its pointers, so LeakSanitizer cannot follow them
// and would report the nodes as lost whenever a process ends with a live executor.
#pragma once

#include <cstddef>
#include <memory>

namespace sluice::runtime {

// Null unless the process has LeakSanitizer. A host may have it even if sluice was built without.
[[gnu::weak]] void lsan_ignore(const void* object) asm("__lsan_ignore_object");

template <typename Node>
struct TaggedNodeAllocator {
  using value_type = Node;

  TaggedNodeAllocator() = default;
  template <typename Other>
  explicit TaggedNodeAllocator(const TaggedNodeAllocator<Other>& /*unused*/) {}

  Node* allocate(size_t count) {
    Node* nodes = std::allocator<Node>().allocate(count);
    if (lsan_ignore != nullptr) lsan_ignore(nodes);
    return nodes;
  }
  void deallocate(Node* nodes, size_t count) { std::allocator<Node>().deallocate(nodes, count); }
  bool operator==(const TaggedNodeAllocator&) const = default;
};

}  // namespace sluice::runtime
