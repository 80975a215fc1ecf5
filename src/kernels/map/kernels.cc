// The kernels of maps.
#include "base/text.h"
#include "kernels/context.h"
#include "kernels/map/map.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shortcut.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

enum class MapWrite { kSet, kAdd };

template <class T>
T sum_in_map(T a, T b) {
  if constexpr (std::same_as<T, bool>) {
    return a || b;
  } else {
    return arithmetic::add(a, b);
  }
}

template <class T>
void write_map_word(Word& word, T value, MapWrite write) {
  word = word_of(write == MapWrite::kAdd ? sum_in_map(element_of<T>(word), value) : value);
}

MapKind kind_to_create(const CheckedAttributes& attrs) {
  const MapKind kind{attrs.dtype("key"),
                     Type(attrs.dtype("value"), Shape(attrs.integers("shape")))};
  if (kind.key != DType::kString && kind.key != DType::kInt64) {
    fail("a map's keys are STRING or INT64, not {}", to_string(kind.key));
  }
  if (std::ranges::any_of(kind.value.shape(), [](int64_t size) { return size < -1; })) {
    fail("the shape {} has a size below -1", to_string(kind.value.shape()));
  }
  return kind;
}

// Also checks the keys. `with_values` is for a call that takes or gives a value for each.
MapKind keyed_kind(const InferContext& context, bool with_values) {
  MapKind kind = *MapKind::of(context.args[0]);
  const Type& keys = context.args[1];
  if (keys.dtype() != kind.key) {
    fail("the map's keys are {}, not {}", to_string(kind.key), to_string(keys.dtype()));
  }
  if (with_values && !keys.is_scalar() && !kind.value.is_scalar()) {
    fail("a map whose values are not scalars takes one key at a time");
  }
  return kind;
}

void check_map_values(const Type& wanted, const Shape& keys, const Shape& values) {
  if (!wanted.is_scalar()) {
    if (sizes_agree(wanted.shape(), values)) return;
    fail("the map's values are {}, but this one has the shape {}", to_string(wanted),
         to_string(values));
  }
  if (values.rank() == 0 || sizes_agree(keys, values)) return;
  fail("the values must be a scalar or have the keys' shape {}, not {}", to_string(keys),
       to_string(values));
}

Map& keyed_map(const KernelContext& context) {
  constexpr int64_t kWorkPerKey = 32;
  context.host().charge(context.arg(1).count() * kWorkPerKey);
  return context.resource<Map>(0);
}

Tensor missing_map_value(const Type& type) {
  Shape shape;
  for (const int64_t size : type.shape()) shape.push_back(std::max<int64_t>(size, 0));
  return Tensor::zeros(type.dtype(), shape);
}

void get_from_map(KernelContext& context) {
  Map& map = keyed_map(context);
  const Tensor& keys = context.arg(1);
  if (!map.holds_words() && keys.shape().rank() == 0) {
    return map.for_each_key(keys, [&](int64_t /*position*/, const auto& key, uint32_t hash) {
      const int64_t entry = map.find(key, hash);
      context.set(0,
                  entry == Map::kAbsent ? missing_map_value(map.value_type()) : map.tensor(entry));
    });
  }
  const DType dtype = map.value_type().dtype();
  Tensor values = uninitialized(dtype, keys.shape(), context.host().pool());
  int64_t text_so_far = 0;
  map.for_each_key(keys, [&](int64_t i, const auto& key, uint32_t hash) {
    const int64_t entry = map.find(key, hash);
    if (map.holds_words()) {
      store_word(entry == Map::kAbsent ? Word{.integer = 0} : map.word(entry), dtype,
                 writable_elements(values) + i * element_bytes(dtype));
    } else if (entry != Map::kAbsent) {
      charge_text(values, text_so_far += text_bytes(map.tensor(entry)));
      writable_elements<std::string>(values)[i] = *elements<std::string>(map.tensor(entry));
    }
  });
  context.set(0, std::move(values));
}

void look_in_map(KernelContext& context) {
  const Map& map = keyed_map(context);
  Tensor found = context.allocate(DType::kBool, context.arg(1).shape());
  map.for_each_key(context.arg(1), [&](int64_t i, const auto& key, uint32_t hash) {
    writable_elements<bool>(found)[i] = map.find(key, hash) != Map::kAbsent;
  });
  context.set(0, std::move(found));
}

void add_to_map_tensor(Tensor& total, const Tensor& more) {
  if (total.shape() != more.shape()) {
    fail("the key's value has the shape {}, so one of {} cannot be added", to_string(total.shape()),
         to_string(more.shape()));
  }
  unshare(total);
  visit_if<is_number>(total.dtype(), [&]<class T>() {
    T* sums = writable_elements<T>(total);
    std::transform(sums, sums + total.count(), elements<T>(more), sums, sum_in_map<T>);
  });
}

void write_to_map(KernelContext& context, MapWrite write) {
  Map& map = keyed_map(context);
  const Tensor &keys = context.arg(1), &values = context.arg(2);
  check_map_values(map.value_type(), keys.shape(), values.shape());
  const int64_t step = values.shape().rank() == 0 ? 0 : 1;
  if (map.holds_words()) {
    return visit_plain(values.dtype(), [&]<class T>() {
      const T* given = elements<T>(values);
      map.for_each_key(keys, [&](int64_t i, const auto& key, uint32_t hash) {
        write_map_word(map.word(map.entry_for(key, hash)), given[i * step], write);
      });
    });
  }
  const bool is_one_for_each = map.value_type().is_scalar() && step == 1;
  map.for_each_key(keys, [&](int64_t i, const auto& key, uint32_t hash) {
    // The value is made before the entry, so that a failure cannot leave an entry without a value.
    Tensor value = is_one_for_each ? counted_text(elements<std::string>(values)[i]) : values;
    Tensor& held = map.tensor(map.entry_for(key, hash));
    if (write == MapWrite::kAdd && held.has_value()) return add_to_map_tensor(held, value);
    held = std::move(value);
  });
}

void erase_from_map(KernelContext& context) {
  Map& map = keyed_map(context);
  map.for_each_key(context.arg(1), [&](int64_t /*position*/, const auto& key, uint32_t hash) {
    if (const int64_t entry = map.find(key, hash); entry != Map::kAbsent) map.erase(entry);
  });
}

// For one key: `run(call, map, key, hash)` returns whether it did the work.
template <class Run>
void offer_for_one_key(const ShortcutUse& use, Shortcut& out, const Run& run) {
  if (!use.args[1].is_scalar()) return;
  out.is_instruction = true;
  out.run = [run, is_text = use.args[1].dtype() == DType::kString](ShortCall& call) {
    auto* map = static_cast<Map*>(call.word(0).object);
    if (map == nullptr) return false;
    const auto with = [&]<class Key>(const Key& key) {
      return run(call, *map, key, map->index<Key>().hash(key));
    };
    if (!is_text) return with(call.integer(1));
    const auto& key = *static_cast<const std::string*>(call.tensor(1).data);
    return std::ssize(key) <= ShortCall::kMostElements && with(key);
  };
}

bool is_map_word(const Type& type) { return type.is_scalar() && is_plain(type.dtype()); }

void offer_map_get(const ShortcutUse& use, Shortcut& out) {
  if (!is_map_word(use.results[0])) return;
  offer_for_one_key(use, out, [](ShortCall& call, Map& map, const auto& key, uint32_t hash) {
    const int64_t entry = map.find(key, hash);
    call.give(entry == Map::kAbsent ? Word{.integer = 0} : map.word(entry));
    return true;
  });
}

void offer_map_has(const ShortcutUse& use, Shortcut& out) {
  offer_for_one_key(use, out, [](ShortCall& call, Map& map, const auto& key, uint32_t hash) {
    call.give(word_of(map.find(key, hash) != Map::kAbsent));
    return true;
  });
}

void offer_map_write(const ShortcutUse& use, Shortcut& out, MapWrite write) {
  if (!is_map_word(use.args[2])) return;
  const DType dtype = use.args[2].dtype();
  offer_for_one_key(
      use, out, [=]<class Key>(ShortCall& call, Map& map, const Key& key, uint32_t hash) {
        // Growing the index takes too long for a shortcut.
        if (map.index<Key>().is_full() && map.find(key, hash) == Map::kAbsent) {
          return false;
        }
        Word& word = map.word(map.entry_for(key, hash));
        visit_plain(dtype,
                    [&]<class T>() { write_map_word(word, element_of<T>(call.word(2)), write); });
        return true;
      });
}

Arg any_map_arg() { return {.name = "map", .role = Role::kResource, .resource = kAnyMap}; }

Kernel map_write_kernel(const char* name, const char* doc, MapWrite write) {
  return {
      .name = name,
      .doc = doc,
      .args = {any_map_arg(), {"keys", Role::kTensor}, {"values", Role::kAny}},
      .infer =
          [write](const InferContext& context) {
            const Type value = keyed_kind(context, true).value;
            if (write == MapWrite::kAdd && !is_number(value.dtype())) {
              fail("it adds numbers, but the map's values are {}", to_string(value));
            }
            check_map_values(value, context.args[1].shape(), context.args[2].shape());
            return std::vector<Type>();
          },
      .compute = [write](KernelContext& context) { write_to_map(context, write); },
      .shortcut = [write](const ShortcutUse& use,
                          Shortcut& out) { offer_map_write(use, out, write); },
  };
}

void add_keyed_map_kernels(Registry& registry) {
  const std::vector<Arg> map_and_keys{any_map_arg(), {"keys", Role::kTensor}};
  registry.add({
      .name = "map_get",
      .doc = "The value of each key; zeros for one that the map lacks.",
      .args = map_and_keys,
      .infer = [](const InferContext& context) -> std::vector<Type> {
        const Type value = keyed_kind(context, true).value;
        return {value.is_scalar() ? Type(value.dtype(), context.args[1].shape()) : value};
      },
      .compute = get_from_map,
      .shortcut = offer_map_get,
  });
  registry.add({
      .name = "map_has",
      .doc = "Whether the map has each key.",
      .args = map_and_keys,
      .infer = [](const InferContext& context) -> std::vector<Type> {
        keyed_kind(context, false);
        return {Type(DType::kBool, context.args[1].shape())};
      },
      .compute = look_in_map,
      .shortcut = offer_map_has,
  });
  registry.add(map_write_kernel(
      "map_set", "Sets each key's value, in order. A single scalar is used for all the keys.",
      MapWrite::kSet));
  registry.add(map_write_kernel(
      "map_add", "Adds to each key's value, which starts as zero. A key may come many times.",
      MapWrite::kAdd));
  registry.add({
      .name = "map_erase",
      .doc = "Removes those of the keys that the map has.",
      .args = map_and_keys,
      .infer =
          [](const InferContext& context) {
            keyed_kind(context, false);
            return std::vector<Type>();
          },
      .compute = erase_from_map,
  });
}

const Map& whole_map(const KernelContext& context) {
  constexpr int64_t kWorkPerEntry = 8;
  const Map& map = context.resource<Map>(0);
  context.host().charge(map.size() * kWorkPerEntry);
  return map;
}

Registry::Restore map_restorer(std::string_view name) {
  const std::optional<MapKind> kind = MapKind::parse(name);
  if (!kind) return nullptr;
  return [kind](const std::vector<Tensor>& saved) { return Map::restore(*kind, saved); };
}

}  // namespace

void add_map_kernels(Registry& registry) {
  registry.add_resource_family(map_restorer);
  registry.add({
      .name = "map_create",
      .doc = "An empty map from STRING or INT64 keys to tensors of the dtype `value` and of "
             "`shape`, in which -1 is any size.",
      .attrs = {{.name = "key", .kind = AttributeKind::kDType, .required = true},
                {.name = "value", .kind = AttributeKind::kDType, .required = true},
                {"shape", AttributeKind::kInts}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {Type::resource(kind_to_create(context.attrs).name())};
      },
      .compute =
          [](KernelContext& context) {
            context.set(0, make_resource<Map>(kind_to_create(context.attrs())));
          },
  });
  add_keyed_map_kernels(registry);
  registry.add({
      .name = "map_length",
      .doc = "The number of keys, as INT64.",
      .args = {any_map_arg()},
      .infer = [](const InferContext&) { return std::vector<Type>{DType::kInt64}; },
      .compute = [](KernelContext& context) { context.set(0, context.resource<Map>(0).size()); },
  });
  registry.add({
      .name = "map_keys",
      .doc = "The keys in insertion order, except that erasing a key moves the last key into its "
             "place.",
      .args = {any_map_arg()},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {Type(MapKind::of(context.args[0])->key, {-1})};
      },
      .compute = [](KernelContext& context) { context.set(0, whole_map(context).keys()); },
  });
  registry.add({
      .name = "map_values",
      .doc = "The values in the order of `map_keys`: a vector of scalars, or else a list.",
      .args = {any_map_arg()},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        const Type value = MapKind::of(context.args[0])->value;
        return {value.is_scalar() ? Type(value.dtype(), {-1}) : Type::list(value)};
      },
      .compute = [](KernelContext& context) { context.set(0, whole_map(context).values()); },
  });
}

}  // namespace sluice
