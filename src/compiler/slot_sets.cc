#include "compiler/slot_sets.h"

#include <algorithm>
#include <bit>
#include <string_view>

namespace sluice {

SlotSets::SlotSets(size_t slots) {
  while (word_slots(top_) * kWords < slots) ++top_;
  results_.resize(top_ + 1);
  number_of({});
}

size_t SlotSets::HashNode::operator()(const Node& node) const {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(node.data()), sizeof(node)});
}

SlotSets::Set SlotSets::number_of(const Node& node) {
  const auto [entry, added] = numbers_.try_emplace(node, nodes_.size());
  if (added) nodes_.push_back(&entry->first);
  return entry->second;
}

bool SlotSets::contains(Set set, uint32_t slot) const {
  uint32_t word = set;
  for (int level = top_; level >= 0; --level) word = (*nodes_[word])[word_of(slot, level)];
  return (word >> slot % kWordBits & 1) != 0;
}

std::vector<uint32_t> SlotSets::members(Set set) const {
  std::vector<uint32_t> slots;
  add_members(set, top_, 0, slots);
  return slots;
}

void SlotSets::add_members(Set set, int level, uint32_t first, std::vector<uint32_t>& slots) const {
  for (uint32_t word : *nodes_[set]) {
    if (level == 0) {
      for (; word != 0; word &= word - 1) slots.push_back(first + std::countr_zero(word));
    } else if (word != kEmpty) {
      add_members(word, level - 1, first, slots);
    }
    first += word_slots(level);
  }
}

SlotSets::Set SlotSets::changed(Set set, int level, std::span<const Change> changes) {
  Node node = *nodes_[set];
  while (!changes.empty()) {
    const uint32_t index = word_of(changes[0].slot, level);
    size_t count = 1;
    if (level == 0) {
      const uint32_t bit = 1U << changes[0].slot % kWordBits;
      node[index] = changes[0].present ? node[index] | bit : node[index] & ~bit;
    } else {
      while (count < changes.size() && word_of(changes[count].slot, level) == index) ++count;
      node[index] = changed(node[index], level - 1, changes.first(count));
    }
    changes = changes.subspan(count);
  }
  return node == *nodes_[set] ? set : number_of(node);
}

SlotSets::Set SlotSets::combine(Operation operation, Set a, Set b, int level) {
  const bool unites = operation == Operation::kEither;
  if (b == kEmpty) return a;
  if (a == kEmpty || a == b) return unites ? b : kEmpty;
  const Node &left = *nodes_[a], &right = *nodes_[b];
  Node node;
  if (level == 0) {
    for (uint32_t i = 0; i < kWords; ++i)
      node[i] = unites ? left[i] | right[i] : left[i] & ~right[i];
    return node == left ? a : number_of(node);
  }
  const auto [result, is_new] = results_[level][unites ? 0 : 1].try_emplace(uint64_t{a} << 32 | b);
  if (is_new) {
    for (uint32_t i = 0; i < kWords; ++i)
      node[i] = combine(operation, left[i], right[i], level - 1);
    result->second = node == left ? a : number_of(node);
  }
  return result->second;
}

Instruction SlotSets::dropping(Set set, int level, uint32_t first,
                               std::vector<Instruction>& drops) {
  // `first` is a multiple of 256, which leaves room for the level.
  const auto [result, is_new] = dropped_.try_emplace(uint64_t{set} << 32 | (first + level));
  if (!is_new) return result->second;
  const Node& node = *nodes_[set];
  std::array<Instruction, kWords> parts{};
  uint32_t count = 0;
  for (uint32_t i = 0; i < kWords; i += level == 0 ? 2 : 1) {
    const auto from = static_cast<uint32_t>(first + i * word_slots(level));
    if (level > 0) {
      if (node[i] != kEmpty) parts[count++] = dropping(node[i], level - 1, from, drops);
    } else if ((node[i] | node[i + 1]) != 0) {
      parts[count++] = {.opcode = Opcode::kDropMany,
                        .a = from,
                        .b = node[i],
                        .c = static_cast<int32_t>(node[i + 1])};
    }
  }
  if (count == 1) return result->second = parts[0];
  result->second = {
      .opcode = Opcode::kDropAll, .a = static_cast<uint32_t>(drops.size()), .b = count};
  drops.insert(drops.end(), parts.begin(), parts.begin() + count);
  return result->second;
}

}  // namespace sluice
