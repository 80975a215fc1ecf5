// Sets of a block's slots, for an analysis that needs one at every branch. Neighbouring sets differ
// little, so they are trees that share equal subtrees. Bit vectors would take space and time
// proportional to branches times slots.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/instruction.h"

namespace sluice {

class SlotSets {
 public:
  // Equal sets have equal numbers.
  using Set = uint32_t;
  static constexpr Set kEmpty = 0;

  struct Change {
    uint32_t slot;
    bool present;
  };

  explicit SlotSets(size_t slots);

  bool contains(Set set, uint32_t slot) const;
  // In ascending order.
  std::vector<uint32_t> members(Set set) const;

  // The changes are in the order of their slots.
  Set changed(Set set, std::span<const Change> changes) { return changed(set, top_, changes); }
  Set either(Set a, Set b) { return combine(Operation::kEither, a, b, top_); }
  Set without(Set a, Set b) { return combine(Operation::kWithout, a, b, top_); }

  // Returns one instruction that drops a non-empty set. Its parts are appended to `drops`, which
  // must be the same vector in every call.
  Instruction dropping(Set set, std::vector<Instruction>& drops) {
    return dropping(set, top_, 0, drops);
  }

 private:
  enum class Operation { kEither, kWithout };

  // At level 0 each word has a bit for each of 32 slots. Above it, each word is a node's number.
  static constexpr uint32_t kWords = 8;
  static constexpr uint32_t kWordBits = 32;
  using Node = std::array<uint32_t, kWords>;
  struct HashNode {
    size_t operator()(const Node& node) const;
  };

  static uint64_t word_slots(int level) { return uint64_t{kWordBits} << (3 * level); }
  static uint32_t word_of(uint32_t slot, int level) { return slot / word_slots(level) % kWords; }

  Set number_of(const Node& node);
  void add_members(Set set, int level, uint32_t first, std::vector<uint32_t>& slots) const;
  Set changed(Set set, int level, std::span<const Change> changes);
  Set combine(Operation operation, Set a, Set b, int level);
  Instruction dropping(Set set, int level, uint32_t first, std::vector<Instruction>& drops);

  int top_ = 0;
  std::unordered_map<Node, Set, HashNode> numbers_;
  std::vector<const Node*> nodes_;  // The keys of `numbers_`, by number.
  // Memoized results by level, operation and pair of operands. Without them, combining very
  // different sets would take linear time even when only one slot is new.
  std::vector<std::array<std::unordered_map<uint64_t, Set>, 2>> results_;
  std::unordered_map<uint64_t, Instruction> dropped_;  // By node, first slot and level.
};

}  // namespace sluice
