#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/map/key_index.h"
#include "kernels/map/kind.h"
#include "tensor/resource.h"
#include "tensor/word_elements.h"

namespace sluice {

// A key-value map. Entries are numbered in insertion order, except that erasing an entry gives its
// number to the last one.
class Map final : public Resource {
 public:
  static constexpr int64_t kAbsent = -1;

  explicit Map(MapKind kind);
  // The keys; then a vector of the values if they are scalars, and otherwise each value.
  std::vector<Tensor> save() const override;
  static Value restore(const MapKind& kind, const std::vector<Tensor>& saved);

  const Type& value_type() const { return kind_.value; }
  // Whether values are stored as words (scalars other than strings) rather than as tensors.
  bool holds_words() const { return holds_words_; }
  int64_t size() const { return holds_words_ ? std::ssize(words_) : std::ssize(tensors_); }
  Word& word(int64_t entry) { return words_[entry]; }
  // In a newly created entry, the tensor has no value.
  Tensor& tensor(int64_t entry) { return tensors_[entry]; }

  Tensor keys() const;
  // A vector of scalars, or else a list.
  Value values() const;

  // Key is the type of the map's keys.
  template <class Key>
  const KeyIndex<Key>& index() const {
    return std::get<KeyIndex<Key>>(indexes_);
  }

  // Finds or creates the key's entry. If that throws, nothing has changed.
  template <class Key>
  int64_t entry_for(const Key& key, uint32_t hash) {
    const int64_t found = index<Key>().find(key, hash);
    return found != kAbsent ? found : add(key, hash);
  }

  // Calls `visit(position, key, hash)` for each key. Keys are hashed and prefetched in batches, so
  // that their cache misses overlap.
  template <class Visit>
  void for_each_key(const Tensor& keys, const Visit& visit) const {
    const auto walk = [&]<class Key>(const Key* all) {
      std::array<uint32_t, 32> hashes;
      for (int64_t first = 0, count = keys.count(); first < count; first += std::ssize(hashes)) {
        const int64_t some = std::min(count - first, std::ssize(hashes));
        for (int64_t i = 0; i < some; ++i) {
          index<Key>().prefetch(hashes[i] = index<Key>().hash(all[first + i]));
        }
        for (int64_t i = 0; i < some; ++i) {
          const int64_t likely = index<Key>().prefetch_key(hashes[i]);
          if (holds_words_ && likely != kAbsent) __builtin_prefetch(&words_[likely]);
        }
        for (int64_t i = 0; i < some; ++i) visit(first + i, all[first + i], hashes[i]);
      }
    };
    kind_.key == DType::kString ? walk(elements<std::string>(keys)) : walk(elements<int64_t>(keys));
  }

  template <class Key>
  int64_t find(const Key& key, uint32_t hash) const {
    return index<Key>().find(key, hash);
  }

  void erase(int64_t entry);

 private:
  template <class Key>
  int64_t add(const Key& key, uint32_t hash);

  const MapKind kind_;
  const bool holds_words_;
  // Only one index is used, and only one of `words_` and `tensors_`.
  std::pair<KeyIndex<std::string>, KeyIndex<int64_t>> indexes_;
  std::vector<Word> words_;
  std::vector<Tensor> tensors_;
  MemoryCharge charge_;  // Excludes the tensors, which carry their own charges.
};

// A scalar tensor that counts towards the memory limit.
Tensor counted_text(const std::string& text);

}  // namespace sluice
