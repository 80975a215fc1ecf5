// sort and arg_sort.
#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/math/gradients.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

// Every dtype is sorted as SortItems, so the algorithm is instantiated once. The index makes the
// sort stable.
struct SortItem {
  uint64_t key;
  int64_t index;
};

// Keys sort in the same order as their values. A string's key covers only its first 8 bytes.
template <class T>
uint64_t sort_key(const T& value, bool descending) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  uint64_t key = 0;
  if constexpr (std::same_as<T, std::string>) {
    for (size_t i = 0; i < sizeof(key); ++i) {
      key = key << 8 | (i < value.size() ? static_cast<uint8_t>(value[i]) : 0);
    }
  } else if constexpr (FloatElement<T>) {
    const double real = value;
    if (std::isnan(real)) return UINT64_MAX;
    const auto bits = std::bit_cast<uint64_t>(real == 0 ? 0.0 : real);
    key = (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    key = static_cast<uint64_t>(int64_t{value}) ^ kSign;
  }
  return descending ? ~key : key;
}

// `texts` is null for numbers; otherwise the items' strings lie there, `stride` apart.
void sort_items(std::vector<SortItem>& items, const std::string* texts, int64_t stride,
                bool descending) {
  std::sort(items.begin(), items.end(), [&](const SortItem& a, const SortItem& b) {
    if (a.key != b.key) return a.key < b.key;
    const int order =
        texts == nullptr ? 0 : texts[a.index * stride].compare(texts[b.index * stride]);
    return order != 0 ? (order < 0) != descending : a.index < b.index;
  });
}

template <class T>
void sort_along_axis(KernelContext& context, bool gives_indices) {
  constexpr int64_t kWorkPerComparison = 8;
  const Tensor& x = context.arg(0);
  const AroundAxis around(x.shape(),
                          checked_axis(context.attrs().integer("axis"), x.shape().rank()));
  const bool descending = context.attrs().flag("descending");
  Tensor result = context.allocate(gives_indices ? DType::kInt64 : x.dtype(), x.shape());
  if (x.count() == 0) return context.set(0, std::move(result));
  context.host().charge(x.count() * kWorkPerComparison *
                        static_cast<int64_t>(std::bit_width<uint64_t>(around.size)));
  std::vector<SortItem> items(around.size);
  for (int64_t lane = 0; lane < around.outer * around.inner; ++lane) {
    const int64_t first = lane / around.inner * around.size * around.inner + lane % around.inner;
    const T* in = elements<T>(x) + first;
    for (int64_t i = 0; i < around.size; ++i) {
      items[i] = {sort_key(in[i * around.inner], descending), i};
    }
    const std::string* texts = nullptr;
    if constexpr (std::same_as<T, std::string>) texts = in;
    sort_items(items, texts, around.inner, descending);
    for (int64_t i = 0; i < around.size; ++i) {
      if (gives_indices) {
        writable_elements<int64_t>(result)[first + i * around.inner] = items[i].index;
      } else {
        writable_elements<T>(result)[first + i * around.inner] = in[items[i].index * around.inner];
      }
    }
  }
  context.set(0, std::move(result));
}

Kernel sorting_kernel(const char* name, const char* doc, bool gives_indices) {
  return {
      .name = name,
      .doc = doc,
      .args = {{"x", Role::kAny}},
      .attrs = {{"axis", AttributeKind::kInt, -1}, {"descending", AttributeKind::kInt, 0}},
      .infer = [gives_indices](const InferContext& context) -> std::vector<Type> {
        const Type& x = context.args[0];
        checked_axis(context.attrs.integer("axis"), x.shape().rank());
        return {Type(gives_indices ? DType::kInt64 : x.dtype(), x.shape())};
      },
      .compute =
          [gives_indices](KernelContext& context) {
            visit_any(context.arg(0).dtype(),
                      [&]<class T>() { sort_along_axis<T>(context, gives_indices); });
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  };
}

}  // namespace

void add_sort_kernels(Registry& registry) {
  Kernel sort = sorting_kernel(
      "sort",
      "x sorted along `axis`. Strings are compared by their bytes, and NaN always comes last.",
      false);
  sort.gradient = [](Gradient& b) {
    const Var order = apply("arg_sort", {b.arg()}, b.attrs().all());
    b.set(0, apply("scatter_elements", {zeros_shaped_as(b.arg()), order, b.grad()},
                   {{"axis", b.attrs().integer("axis")}}));
  };
  registry.add(std::move(sort));
  registry.add(sorting_kernel(
      "arg_sort",
      "The INT64 indices that would sort x, as `sort` does. Equal elements keep their order.",
      true));
}

}  // namespace sluice
