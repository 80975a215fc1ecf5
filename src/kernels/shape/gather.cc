// Kernels that read or write a tensor at given indices.
#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/builtin_gradient.h"
#include "kernels/math/factors.h"
#include "kernels/math/gradients.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"
#include "kernels/shape/index_shortcuts.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

// An index picks either a whole slice across the other axes, or the one element in its own place.
enum class Picks { kSlices, kElements };

// The shape of what the indices pick.
Shape picked_shape(Picks picks, const Shape& data, const Shape& indices,
                   const CheckedAttributes& attrs) {
  const int axis = checked_axis(attrs.integer("axis"), data.rank());
  if (picks == Picks::kSlices) return splice(data, axis, axis + 1, indices);
  bool fits = indices.rank() == data.rank();
  for (int other = 0; fits && other < data.rank(); ++other) {
    fits = other == axis || data[other] < 0 || indices[other] <= data[other];
  }
  if (!fits) {
    fail("indices of shape {} do not fit within {} on the axes other than {}", to_string(indices),
         to_string(data), axis);
  }
  return indices;
}

// Calls `visit(picked, data, count)`, in order, for each stretch of elements that is picked, with
// its offset among those picked and in the data.
void for_picked(Picks picks, const Shape& data, const Tensor& indices, int axis,
                FunctionRef<void(int64_t picked, int64_t data, int64_t count)> visit) {
  const AroundAxis around(data, axis);
  const auto offset = [&](int64_t i) {
    return checked_index(elements<int64_t>(indices)[i], around.size) * around.inner;
  };
  if (picks == Picks::kSlices) {
    if (indices.count() == 0 || around.inner == 0) return;
    for (int64_t outer = 0; outer < around.outer; ++outer) {
      for (int64_t i = 0; i < indices.count(); ++i) {
        visit((outer * indices.count() + i) * around.inner,
              outer * around.size * around.inner + offset(i), around.inner);
      }
    }
    return;
  }
  Strides strides = dense_strides(data);
  strides[axis] = 0;
  const Walk walk(indices.shape(), std::span(&strides, 1));
  walk.rows(0, indices.count(), [&](int64_t position, const Walk::Offsets& at, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      visit(position + i, at[0] + i * walk.steps(0)[0] + offset(position + i), 1);
    }
  });
}

// Where the same slices are picked from each of several [size, inner] parts of the data, the
// indices are checked once, and neighbours are joined into one stretch.
class RepeatedPicks {
 public:
  static bool suits(Picks picks, const AroundAxis& around) {
    return picks == Picks::kSlices && around.outer > 1 && around.inner > 0;
  }

  RepeatedPicks(const AroundAxis& around, const Tensor& indices)
      : data_count_(around.size * around.inner), picked_count_(indices.count() * around.inner) {
    for (const int64_t index : indices.values<int64_t>()) {
      const int64_t first = checked_index(index, around.size) * around.inner;
      if (!stretches_.empty() && stretches_.back().first + stretches_.back().count == first) {
        stretches_.back().count += around.inner;
      } else {
        stretches_.push_back({first, around.inner});
      }
    }
  }

  // Of one part.
  int64_t picked_count() const { return picked_count_; }

  // As for_picked(), for the parts from `first` up to `last`.
  void for_parts(int64_t first, int64_t last, const auto& visit) const {
    int64_t picked = first * picked_count_;
    for (int64_t part = first; part < last; ++part) {
      for (const Stretch& stretch : stretches_) {
        visit(picked, part * data_count_ + stretch.first, stretch.count);
        picked += stretch.count;
      }
    }
  }

 private:
  struct Stretch {
    int64_t first, count;
  };

  int64_t data_count_;
  int64_t picked_count_;
  std::vector<Stretch> stretches_;
};

template <class T>
void gather_repeated(KernelHost& host, const AroundAxis& around, const Tensor& indices,
                     bool is_image, const T* in, T* out) {
  if (around.inner == 1) {
    std::vector<int64_t> places(indices.count());
    std::ranges::transform(indices.values<int64_t>(), places.begin(),
                           [&](int64_t index) { return checked_index(index, around.size); });
    const int64_t cost = indices.count() * (is_image ? kChannelsCost : 1);
    return for_ranges(host, around.outer, cost, [&](int64_t first, int64_t last) {
      const int64_t *at = places.data(), count = indices.count(), size = around.size;
      for (int64_t row = first; row < last; ++row) {
        const T* from = in + row * size;
        T* to = out + row * count;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; ++i) to[i] = from[at[i]];
      }
    });
  }
  const RepeatedPicks repeated(around, indices);
  for_ranges(host, around.outer, repeated.picked_count(), [&](int64_t first, int64_t last) {
    repeated.for_parts(first, last, [=](int64_t to, int64_t from, int64_t count) {
      std::copy_n(in + from, count, out + to);
    });
  });
}

constexpr size_t kCacheLine = 64;

// Prefetches the start of a stretch that will soon be read. The hardware prefetches the rest.
void prefetch_start(const void* data, size_t bytes) {
  constexpr size_t kMostBytes = 1024;
  for (size_t at = 0; at < std::min(bytes, kMostBytes); at += kCacheLine) {
    __builtin_prefetch(static_cast<const std::byte*>(data) + at);
  }
}

// For rows that fit in a cache line, such as labels: a call or a prefetch would take longer than
// the copy.
template <class T>
void gather_short_rows(const AroundAxis& around, const Tensor& indices, const T* in, T* out) {
  const int64_t size = around.size, inner = around.inner;
  if (inner == 1) {
    for (const int64_t index : indices.values<int64_t>()) *out++ = in[checked_index(index, size)];
    return;
  }
  for (const int64_t index : indices.values<int64_t>()) {
    const T* row = in + checked_index(index, size) * inner;
#pragma omp simd
    for (int64_t i = 0; i < inner; ++i) out[i] = row[i];
    out += inner;
  }
}

Tensor gather_picked(KernelContext& context, Picks picks, const Tensor& data, const Tensor& indices,
                     int axis, const Shape& shape) {
  Tensor result = context.allocate(data.dtype(), shape);
  const AroundAxis around(data.shape(), axis);
  visit_any(data.dtype(), [&]<class T>() {
    const T* in = elements<T>(data);
    T* out = writable_elements<T>(result);
    if (result.count() > 0 && RepeatedPicks::suits(picks, around)) {
      return gather_repeated(context.host(), around, indices, shape.rank() == 4, in, out);
    }
    if (result.count() > 0 && picks == Picks::kSlices && around.inner * sizeof(T) <= kCacheLine) {
      return gather_short_rows(around, indices, in, out);
    }
    // Slices lie far apart, so each is copied one iteration late, while the next is being
    // prefetched.
    const T* waiting = in;
    int64_t length = 0;
    for_picked(picks, data.shape(), indices, axis, [&](int64_t to, int64_t from, int64_t count) {
      if (count == 1) {
        out[to] = in[from];
        return;
      }
      prefetch_start(in + from, count * sizeof(T));
      out = std::copy_n(std::exchange(waiting, in + from), std::exchange(length, count), out);
    });
    std::copy_n(waiting, length, out);
  });
  return result;
}

void refuse_negative(const Tensor& indices, int64_t size) {
  for (const int64_t index : indices.values<int64_t>()) {
    if (index < 0) fail("the index {} is out of range for a size of {}", index, size);
  }
}

const char* gather_name(Picks picks) {
  return picks == Picks::kSlices ? "gather" : "gather_elements";
}
const char* scatter_name(Picks picks) {
  return picks == Picks::kSlices ? "scatter_slices" : "scatter_elements";
}

bool picks_rows(const ShortcutUse& use) {
  return checked_axis(use.attrs.integer("axis"), use.args[0].shape().rank()) == 0;
}

void offer_gather(const ShortcutUse& use, Shortcut& out) {
  if (picks_rows(use)) out = read_shortcut(use, use.attrs.flag("from_end"));
}

void offer_scatter(const ShortcutUse& use, Shortcut& out) {
  if (picks_rows(use)) out = write_shortcut(use, scatter_reduction(use.attrs));
}

Kernel gather_kernel(Picks picks, const char* doc) {
  return {
      .name = gather_name(picks),
      .doc = doc,
      .args = {{"data", Role::kAny}, {"indices", Role::kIntegers}},
      .attrs = {{"axis", AttributeKind::kInt, 0}, {"from_end", AttributeKind::kInt, 1}},
      .infer = [picks](const InferContext& context) -> std::vector<Type> {
        const Type& data = context.args[0];
        return {Type(data.dtype(),
                     picked_shape(picks, data.shape(), context.args[1].shape(), context.attrs))};
      },
      .compute =
          [picks](KernelContext& context) {
            const Tensor& data = context.arg(0);
            const Tensor indices = as_int64(context.arg(1));
            const Shape shape = picked_shape(picks, data.shape(), indices.shape(), context.attrs());
            const int axis = checked_axis(context.attrs().integer("axis"), data.shape().rank());
            if (!context.attrs().flag("from_end")) refuse_negative(indices, data.shape()[axis]);
            context.set(0, gather_picked(context, picks, data, indices, axis, shape));
          },
      .gradient =
          [picks](Gradient& b) {
            if (!b.needs(0)) return;
            const Var sum = BuiltinGradient::of(b).take_sum(0);
            b.set(0, apply(scatter_name(picks), {sum, b.arg(1), b.grad()},
                           {{"axis", b.attrs().integer("axis")}, {"reduction", "add"}}));
          },
      .effects = Effects::kNone,
      .shortcut = picks == Picks::kSlices ? offer_gather : nullptr,
  };
}

void check_updates(const Shape& picked, const Shape& updates) {
  if (!std::ranges::equal(picked, updates, sizes_match)) {
    fail("the updates have the shape {}, but the indices pick {}", to_string(updates),
         to_string(picked));
  }
}

void compute_scatter(KernelContext& context, Picks picks) {
  const Tensor indices = as_int64(context.arg(1));
  const Tensor& updates = context.arg(2);
  check_updates(picked_shape(picks, context.arg(0).shape(), indices.shape(), context.attrs()),
                updates.shape());
  const Shape& shape = context.arg(0).shape();
  const int axis = checked_axis(context.attrs().integer("axis"), shape.rank());
  const Scatter how = scatter_reduction(context.attrs());
  // Checks all indices first, so that a failure writes nothing.
  for (int64_t i = 0; i < indices.count() && updates.count() > 0; ++i) {
    checked_index(elements<int64_t>(indices)[i], shape[axis]);
  }
  Tensor data = context.take_writable(0);
  const AroundAxis around(data.shape(), axis);
  visit_any(data.dtype(), [&]<class T>() {
    const T* in = elements<T>(updates);
    T* out = writable_elements<T>(data);
    const auto write = [=](int64_t from, int64_t to, int64_t count) {
      scatter_stretch(how, in + from, count, out + to);
    };
    if (updates.count() > 0 && RepeatedPicks::suits(picks, around)) {
      RepeatedPicks(around, indices).for_parts(0, around.outer, write);
    } else {
      for_picked(picks, data.shape(), indices, axis, write);
    }
  });
  context.set(0, std::move(data));
}

// Equal extremes share the gradient, as in reduce_max.
void reducing_scatter_gradient(Gradient& b, Picks picks, Scatter how) {
  const int64_t axis = b.attrs().integer("axis");
  const auto read = [&](const Var& data) {
    return apply(gather_name(picks), {data, b.arg(1)}, {{"axis", axis}});
  };
  const auto combine = [&](const Var& data, const Var& updates, const char* reduction) {
    return apply(scatter_name(picks), {data, b.arg(1), updates},
                 {{"axis", axis}, {"reduction", reduction}});
  };
  const Var data = b.arg(0), updates = b.arg(2);
  if (how != Scatter::kMul) {
    const Var kept = cast_as(data == b.result(), data);
    const Var chosen = cast_as(updates == read(b.result()), data);
    const Var share = b.grad() / combine(kept, chosen, "add");
    b.set(0, share * kept);
    return b.set(2, read(share) * chosen);
  }
  const Factors own = Factors::of(data), more = Factors::of(updates);
  const Factors all{combine(own.nonzero, more.nonzero, "mul"),
                    combine(own.zero_count, more.zero_count, "add"),
                    combine(own.zeros, more.zeros, "add")};
  b.set(0, b.grad() * all.product_without(own));
  const Var slope =
      Factors{read(all.nonzero), read(all.zero_count), read(all.zeros)}.product_without(more);
  b.set(2, slope * read(b.grad()));
}

void scatter_gradient(Gradient& b, Picks picks) {
  const Scatter how = scatter_reduction(b.attrs());
  if (how != Scatter::kNone && how != Scatter::kAdd)
    return reducing_scatter_gradient(b, picks, how);
  const Attributes axis{{"axis", b.attrs().integer("axis")}};
  const auto read = [&](const Var& data) {
    return apply(gather_name(picks), {data, b.arg(1)}, axis);
  };
  const auto write = [&](const Var& data, const Var& updates) {
    return apply(scatter_name(picks), {data, b.arg(1), updates}, axis);
  };
  // The gradient is read first, so that the later write can be done in place.
  const Var picked = read(b.grad());
  if (how == Scatter::kAdd || b.arg(1).type().shape().count() == 1) {
    b.set(2, picked);
  } else if (b.needs(2)) {
    // Of several updates to one place, only the last reaches the result.
    const Var numbers = positions_in(picked);
    const Var survived = read(write(positions_in(b.grad()), numbers)) == numbers;
    b.set(2, zero_unless(survived, picked));
  }
  if (b.needs(0))
    b.set(0, how == Scatter::kAdd ? b.grad() : write(b.grad(), zeros_shaped_as(picked)));
}

Kernel scatter_kernel(Picks picks) {
  return {
      .name = scatter_name(picks),
      .doc = fmt::format("`data` with `updates` written, in order, to the places that {} would "
                         "read. `reduction` is none, add, mul, max or min.",
                         gather_name(picks)),
      .args = {{"data", Role::kAny}, {"indices", Role::kIntegers}, {"updates", Role::kAny}},
      .attrs = {{"axis", AttributeKind::kInt, 0}, {"reduction", AttributeKind::kString, "none"}},
      .infer = [picks](const InferContext& context) -> std::vector<Type> {
        const Type& data = context.args[0];
        if (scatter_reduction(context.attrs) != Scatter::kNone && !is_number(data.dtype())) {
          fail("only numbers can be reduced");
        }
        check_updates(picked_shape(picks, data.shape(), context.args[1].shape(), context.attrs),
                      context.args[2].shape());
        return {data};
      },
      .compute = [picks](KernelContext& context) { compute_scatter(context, picks); },
      .gradient = [picks](Gradient& b) { scatter_gradient(b, picks); },
      .effects = Effects::kNone,
      .shortcut = picks == Picks::kSlices ? offer_scatter : nullptr,
      .updates_all_or_nothing = true,
  };
}

}  // namespace

Tensor gather_slices(KernelContext& context, const Tensor& data, const Tensor& indices, int axis) {
  return gather_picked(context, Picks::kSlices, data, indices, axis,
                       splice(data.shape(), axis, axis + 1, indices.shape()));
}

void add_gather_kernels(Registry& registry) {
  registry.add(
      gather_kernel(Picks::kSlices,
                    "Replaces `axis` by the axes of `indices`, taking the slice that each "
                    "index names: an embedding look-up. A negative index counts from the end, "
                    "or fails if `from_end` is 0."));
  registry.add(gather_kernel(Picks::kElements,
                             "For each index, the element in the same place but for `axis`, where "
                             "the index gives the position."));
  registry.add(scatter_kernel(Picks::kSlices));
  registry.add(scatter_kernel(Picks::kElements));
}

}  // namespace sluice
