#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/hash.h"

namespace sluice {

// Numbers distinct keys from 0 without gaps, so that values can lie in a plain vector. The
// numbering does not depend on the hash, so the hash can be seeded to resist collision attacks. Key
// is std::string or int64_t.
template <class Key>
class KeyIndex {
 public:
  static constexpr int64_t kAbsent = -1;

  const std::vector<Key>& keys() const { return keys_; }
  bool is_full() const { return keys_.size() >= slots_.size() / kSlotsPerKey; }
  // How many keys it will have room for after grow().
  size_t next_room() const { return std::max<size_t>(keys_.size() * 2, 8); }
  static constexpr size_t bytes_per_key() { return sizeof(Key) + kSlotsPerKey * sizeof(Slot); }

  uint32_t hash(const Key& key) const {
    // The address differs from run to run.
    const auto seed = reinterpret_cast<uintptr_t>(this);
    if constexpr (std::same_as<Key, std::string>) {
      return static_cast<uint32_t>(hash64(key, seed));
    } else {
      return static_cast<uint32_t>(hash64(static_cast<uint64_t>(key), seed));
    }
  }
  void prefetch(uint32_t hash) const { __builtin_prefetch(&slots_[hash & mask()]); }
  // Prefetches the key that a search is most likely to find, and returns its number or kAbsent.
  int64_t prefetch_key(uint32_t hash) const {
    const Slot slot = slots_[hash & mask()];
    if (slot.number == kFree) return kAbsent;
    __builtin_prefetch(&keys_[slot.number]);
    return slot.number;
  }

  int64_t find(const Key& key, uint32_t hash) const {
    for (size_t at = hash & mask();; at = (at + 1) & mask()) {
      const Slot slot = slots_[at];
      if (slot.number == kFree) return kAbsent;
      if (slot.hash == hash && keys_[slot.number] == key) return slot.number;
    }
  }

  // The key must be absent, and the index must not be full.
  void add(const Key& key, uint32_t hash) {
    keys_.push_back(key);
    place({hash, static_cast<uint32_t>(keys_.size() - 1)});
  }

  // Call only when is_full().
  void grow() {
    keys_.reserve(next_room());
    for (const Slot slot : std::exchange(slots_, std::vector<Slot>(next_room() * kSlotsPerKey))) {
      if (slot.number != kFree) place(slot);
    }
  }

  // The last key takes over the erased key's number.
  void erase(int64_t number) {
    size_t hole = slot_of(number);
    // Later slots move up if a search for them would pass the hole.
    for (size_t at = (hole + 1) & mask(); slots_[at].number != kFree; at = (at + 1) & mask()) {
      if (((at - slots_[at].hash) & mask()) < ((at - hole) & mask())) continue;
      slots_[std::exchange(hole, at)] = slots_[at];
    }
    slots_[hole] = {};
    if (const int64_t last = std::ssize(keys_) - 1; number != last) {
      slots_[slot_of(last)].number = static_cast<uint32_t>(number);
      std::swap(keys_[number], keys_.back());
    }
    keys_.pop_back();
  }

 private:
  static constexpr uint32_t kFree = UINT32_MAX;
  static constexpr size_t kSlotsPerKey = 2;

  struct Slot {
    uint32_t hash = 0;
    uint32_t number = kFree;
  };

  size_t mask() const { return slots_.size() - 1; }

  void place(Slot slot) {
    size_t at = slot.hash & mask();
    while (slots_[at].number != kFree) at = (at + 1) & mask();
    slots_[at] = slot;
  }

  size_t slot_of(int64_t number) const {
    size_t at = hash(keys_[number]) & mask();
    while (slots_[at].number != number) at = (at + 1) & mask();
    return at;
  }

  std::vector<Key> keys_;
  std::vector<Slot> slots_ = std::vector<Slot>(1);  // Power-of-two size; linear probing.
};

}  // namespace sluice
