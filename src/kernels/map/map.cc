#include "kernels/map/map.h"

#include "base/limits.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// What a key takes beyond its place in the index.
int64_t key_heap_bytes(int64_t /*key*/) { return 0; }
int64_t key_heap_bytes(const std::string& key) {
  constexpr int64_t kShort = 15;
  return std::ssize(key) > kShort ? std::ssize(key) + kShort : 0;
}

}  // namespace

Tensor counted_text(const std::string& text) {
  Tensor scalar = text;
  charge_text(scalar, text_bytes(scalar));
  return scalar;
}

Map::Map(MapKind kind)
    : kind_(std::move(kind)),
      holds_words_(kind_.value.is_scalar() && is_plain(kind_.value.dtype())) {
  charge_.set(sizeof(Map));
}

template <class Key>
int64_t Map::add(const Key& key, uint32_t hash) {
  auto& keys = std::get<KeyIndex<Key>>(indexes_);
  if (keys.is_full()) {
    if (size() >= limits::kMapKeys) fail("a map may have at most {} keys", limits::kMapKeys);
    constexpr auto kBytesPerEntry = int64_t{KeyIndex<Key>::bytes_per_key() + sizeof(Word)};
    const auto room = static_cast<int64_t>(keys.next_room());
    charge_.add(room * kBytesPerEntry);  // The old and new buffers briefly coexist.
    holds_words_ ? words_.reserve(room) : tensors_.reserve(room);
    keys.grow();
    charge_.add(-size() * kBytesPerEntry);
  }
  charge_.add(key_heap_bytes(key));
  keys.add(key, hash);
  holds_words_ ? words_.push_back({.integer = 0}) : tensors_.push_back({});
  return size() - 1;
}

template int64_t Map::add(const std::string& key, uint32_t hash);
template int64_t Map::add(const int64_t& key, uint32_t hash);

void Map::erase(int64_t entry) {
  const auto erase_key = [&](auto& keys) {
    charge_.add(-key_heap_bytes(keys.keys()[entry]));
    keys.erase(entry);
  };
  kind_.key == DType::kString ? erase_key(indexes_.first) : erase_key(indexes_.second);
  const auto erase_value = [&](auto& values) {
    std::swap(values[entry], values.back());
    values.pop_back();
  };
  holds_words_ ? erase_value(words_) : erase_value(tensors_);
}

Tensor Map::keys() const {
  return kind_.key == DType::kString ? Tensor({size()}, indexes_.first.keys())
                                     : Tensor({size()}, indexes_.second.keys());
}

Value Map::values() const {
  if (!kind_.value.is_scalar()) return Value::list({tensors_.begin(), tensors_.end()});
  Tensor all = uninitialized(kind_.value.dtype(), {size()});
  visit_any(all.dtype(), [&]<class T>() {
    for (int64_t i = 0; i < size(); ++i) {
      if constexpr (std::same_as<T, std::string>) {
        writable_elements<T>(all)[i] = *elements<T>(tensors_[i]);
      } else {
        writable_elements<T>(all)[i] = element_of<T>(words_[i]);
      }
    }
  });
  return all;
}

std::vector<Tensor> Map::save() const {
  std::vector<Tensor> saved;
  saved.push_back(keys());
  if (kind_.value.is_scalar()) {
    saved.push_back(values().tensor());
  } else {
    saved.insert(saved.end(), tensors_.begin(), tensors_.end());
  }
  return saved;
}

Value Map::restore(const MapKind& kind, const std::vector<Tensor>& saved) {
  const auto expect = [](bool holds) {
    if (!holds) fail("a saved map is damaged");
  };
  const auto is_a = [](const Tensor& tensor, const Type& type) {
    return compatible(Type(tensor.dtype(), tensor.shape()), type);
  };
  expect(!saved.empty() && is_a(saved[0], Type(kind.key, {-1})));
  const int64_t count = saved[0].count();
  const DType dtype = kind.value.dtype();
  expect(kind.value.is_scalar() ? saved.size() == 2 && is_a(saved[1], Type(dtype, {count}))
                                : std::ssize(saved) == count + 1);
  Value value = make_resource<Map>(kind);
  Map& map = *static_cast<Map*>(Access::object(value));
  map.for_each_key(saved[0], [&](int64_t i, const auto& key, uint32_t hash) {
    expect(map.entry_for(key, hash) == i);
    if (map.holds_words()) {
      map.word(i) = load_word(dtype, elements(saved[1]) + i * element_bytes(dtype));
    } else if (kind.value.is_scalar()) {
      map.tensor(i) = counted_text(elements<std::string>(saved[1])[i]);
    } else {
      expect(is_a(saved[i + 1], kind.value));
      map.tensor(i) = saved[i + 1];
    }
  });
  return value;
}

}  // namespace sluice
