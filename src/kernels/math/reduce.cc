// Reductions over axes, and searches along one.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/math/factors.h"
#include "kernels/math/fold.h"
#include "kernels/math/gradients.h"
#include "kernels/math/vectorize.h"
#include "kernels/registry.h"
#include "kernels/shape/walk.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

AxisSet reduced_axes(const CheckedAttributes& attrs, int rank) {
  const std::span<const int64_t> axes = attrs.integers("axes");
  return axes.empty() ? AxisSet().set() : checked_axes(axes, rank);
}

Shape reduced_shape(const Shape& shape, AxisSet axes, bool keep) {
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (keep || !axes[axis]) result.push_back(axes[axis] ? 1 : shape[axis]);
  }
  return result;
}

std::vector<Type> infer_reduction(const InferContext& context) {
  const Type& x = context.args[0];
  if (x.dtype() == DType::kString) fail("strings cannot be reduced");
  const AxisSet axes = reduced_axes(context.attrs, x.shape().rank());
  return {Type(x.dtype(), reduced_shape(x.shape(), axes, context.attrs.flag("keepdims")))};
}

Tensor reduce_argument(KernelContext& context, Fold how) {
  Tensor x = context.take(0).tensor();
  const AxisSet axes = reduced_axes(context.attrs(), x.shape().rank());
  const Shape shape = reduced_shape(x.shape(), axes, context.attrs().flag("keepdims"));
  return view(fold(context, how, std::move(x), axes), shape);
}

Tensor mean_of_argument(KernelContext& context) {
  const int64_t all = context.arg(0).count();
  Tensor sums = reduce_argument(context, Fold::kSum);
  const int64_t each = all / std::max<int64_t>(sums.count(), 1);
  visit_float(sums.dtype(), [&]<class T>() {
    for (T& sum : sums.mutable_values<T>()) sum /= static_cast<T>(each);
  });
  return sums;
}

// Restores the reduced axes, with size 1, to a value shaped like the reduction's result.
Var with_reduced_axes(Gradient& b, const Var& reduced) {
  const bool broadcasts = b.attrs().flag("keepdims") || b.attrs().integers("axes").empty();
  return broadcasts ? reduced
                    : apply("unsqueeze", {reduced}, {{"axes", b.attrs().all().at("axes")}});
}

// Reduces over the same axes as the op, and keeps them.
Var reduce_again(Gradient& b, std::string_view kernel, const Var& x) {
  Attributes attributes = b.attrs().all();
  attributes["keepdims"] = true;
  return apply(kernel, {x}, attributes);
}

void reduce_sum_gradient(Gradient& b) {
  b.set(0, apply("expand_like", {with_reduced_axes(b, b.grad()), b.arg()}));
}

void reduce_mean_gradient(Gradient& b) {
  const Var all = apply("size", {b.arg()});
  const Var each = all / apply("max", {apply("size", {b.grad()}), 1});
  const Var share = b.grad() / cast_as(each, b.arg());
  b.set(0, apply("expand_like", {with_reduced_axes(b, share), b.arg()}));
}

void reduce_prod_gradient(Gradient& b) {
  const Factors own = Factors::of(b.arg());
  const Factors all{reduce_again(b, "reduce_prod", own.nonzero),
                    reduce_again(b, "reduce_sum", own.zero_count),
                    reduce_again(b, "reduce_sum", own.zeros)};
  const Var slope = all.product_without(own);
  b.set(0, slope * with_reduced_axes(b, b.grad()));
}

// Equal extremes share the gradient.
void reduce_extreme_gradient(Gradient& b) {
  const Var chosen = cast_as(b.arg() == with_reduced_axes(b, b.result()), b.arg());
  const Var share = chosen / reduce_again(b, "reduce_sum", chosen);
  b.set(0, share * with_reduced_axes(b, b.grad()));
}

Kernel reduction(const char* name, const std::string& what, Role role, Fold how,
                 void (*gradient)(Gradient&), bool averages = false) {
  return {
      .name = name,
      .doc = what + " Over `axes`, or all of them; `keepdims` leaves each with a size of 1.",
      .args = {{"x", role}},
      .attrs = {{"axes", AttributeKind::kInts}, {"keepdims", AttributeKind::kInt, 0}},
      .infer = infer_reduction,
      .compute =
          [=](KernelContext& context) {
            context.set(0, averages ? mean_of_argument(context) : reduce_argument(context, how));
          },
      .gradient = gradient,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
      .shortcut = [=](const ShortcutUse& use,
                      Shortcut& out) { out = fold_shortcut(use, how, averages); },
  };
}

Kernel sum_like_kernel() {
  return {
      .name = "sum_like",
      .doc = "Sums x down to the shape of `like`, which broadcasts to that of x.",
      .args = {{"x", Role::kNumber}, {"like", Role::kNumber}},
      .infer =
          [](const InferContext& context) {
            repeated_axes(context.args[0].shape(), context.args[1].shape());
            return std::vector{context.args[1]};
          },
      .compute =
          [](KernelContext& context) {
            const Shape& shape = context.arg(1).shape();
            const AxisSet axes = repeated_axes(context.arg(0).shape(), shape);
            context.set(0, view(fold(context, Fold::kSum, context.take(0).tensor(), axes), shape));
          },
      .gradient =
          [](Gradient& b) {
            if (b.needs(0)) b.set(0, apply("expand_like", {b.grad(), b.arg(0)}));
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  };
}

// A strict order in which NaN is above every number.
template <class T>
bool ranks_above(T a, T b) {
  if constexpr (std::floating_point<T>) return a > b || (std::isnan(a) && !std::isnan(b));
  return a > b;
}

// Calls `visit(from, to)` for each line of elements along the axis, with where it starts in the
// tensor and in a result that has `kept` elements for it. Both step by `around.inner`.
void for_lines(KernelHost& host, const AroundAxis& around, int64_t kept,
               FunctionRef<void(int64_t from, int64_t to)> visit) {
  for_ranges(host, around.outer * around.inner, around.size, [&](int64_t first, int64_t last) {
    for (int64_t line = first; line < last; ++line) {
      const int64_t column = line % around.inner;
      visit((line - column) * around.size + column, (line - column) * kept + column);
    }
  });
}

Shape arg_extreme_shape(const Shape& shape, const CheckedAttributes& attrs) {
  const int axis = checked_axis(attrs.integer("axis"), shape.rank());
  return reduced_shape(shape, AxisSet().set(axis), attrs.flag("keepdims"));
}

constexpr int64_t kSearchBlock = 128;

// Whether no float in the block, times `sign`, can exceed `leader` times `sign`. False for a NaN.
bool is_block_behind(const float* block, float leader, float sign) {
  int ahead = 0;
#pragma omp simd reduction(| : ahead)
  for (int64_t i = 0; i < kSearchBlock; ++i) ahead |= block[i] * sign <= leader * sign ? 0 : 1;
  return ahead == 0;
}

struct ExtremeSearch {
  template <class T>
  int64_t index_in(const T* line, int64_t count, int64_t step) const {
    // NaN wins in both directions, as it does in reduce_max and reduce_min.
    const auto beats = [&](T a, T b) {
      return !std::isnan(b) && (std::isnan(a) || (greatest ? a > b : a < b));
    };
    int64_t best = 0;
    for (int64_t first = 0; first < count; first += kSearchBlock) {
      if constexpr (std::same_as<T, float>) {
        if (step == 1 && !last && first + kSearchBlock <= count &&
            vectorized<is_block_behind>()(line + first, line[best], greatest ? 1 : -1)) {
          continue;
        }
      }
      for (int64_t i = first; i < std::min(first + kSearchBlock, count); ++i) {
        const T leader = line[best * step], next = line[i * step];
        if (last ? !beats(leader, next) : beats(next, leader)) best = i;
      }
    }
    return best;
  }

  bool greatest;
  bool last;
};

void offer_arg_extreme(const ShortcutUse& use, bool greatest, Shortcut& out) {
  if (!use.results[0].is_scalar() || is_narrow(use.args[0].dtype())) return;
  const ExtremeSearch search{greatest, use.attrs.flag("select_last_index")};
  visit_number(use.args[0].dtype(), [&]<class T>() {
    out.run = [search](ShortCall& call) {
      const TensorBody& x = call.tensor(0);
      if (x.count == 0 || x.count > ShortCall::kMostElements) return false;
      call.give({.integer = search.index_in(static_cast<const T*>(x.data), x.count, 1)});
      call.charge(x.count);
      return true;
    };
  });
}

void compute_arg_extreme(KernelContext& context, bool greatest) {
  const Tensor& x = context.arg(0);
  const CheckedAttributes& attrs = context.attrs();
  const AroundAxis around(x.shape(), checked_axis(attrs.integer("axis"), x.shape().rank()));
  if (around.size == 0) fail("axis {} of {} is empty", attrs.integer("axis"), to_string(x.shape()));
  Tensor result = context.allocate(DType::kInt64, arg_extreme_shape(x.shape(), attrs));
  const ExtremeSearch search{greatest, attrs.flag("select_last_index")};
  visit_number(x.dtype(), [&]<class T>() {
    for_lines(context.host(), around, 1, [&](int64_t from, int64_t to) {
      writable_elements<int64_t>(result)[to] =
          search.index_in(elements<T>(x) + from, around.size, around.inner);
    });
  });
  context.set(0, std::move(result));
}

Kernel arg_extreme(const char* name, bool greatest) {
  return {
      .name = name,
      .doc = fmt::format("The INT64 index of the first {} element along `axis`, or of the first "
                         "NaN. The axis stays, with a size of 1, unless `keepdims` is 0.",
                         greatest ? "greatest" : "least"),
      .args = {{"x", Role::kNumber}},
      .attrs = {{"axis", AttributeKind::kInt, 0},
                {"keepdims", AttributeKind::kInt, 1},
                {"select_last_index", AttributeKind::kInt, 0}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {Type(DType::kInt64, arg_extreme_shape(context.args[0].shape(), context.attrs))};
      },
      .compute = [greatest](KernelContext& context) { compute_arg_extreme(context, greatest); },
      .effects = Effects::kNone,
      .shortcut = [greatest](const ShortcutUse& use,
                             Shortcut& out) { offer_arg_extreme(use, greatest, out); },
  };
}

// The first `k` of the numbers below `count`, in the order that `precedes` gives.
std::vector<int64_t> leading(int64_t k, int64_t count,
                             FunctionRef<bool(int64_t, int64_t)> precedes) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + k, order.end(), precedes);
  order.resize(k);
  return order;
}

void compute_top_k(KernelContext& context) {
  const Tensor& x = context.arg(0);
  const int axis = checked_axis(context.attrs().integer("axis"), x.shape().rank());
  const AroundAxis around(x.shape(), axis);
  const int64_t k = context.integer(1);
  if (k < 0 || k > around.size) fail("k is {}, but the axis has a size of {}", k, around.size);
  const Shape shape = splice(x.shape(), axis, axis + 1, {k});
  Tensor values = context.allocate(x.dtype(), shape);
  Tensor indices = context.allocate(DType::kInt64, shape);
  const bool largest = context.attrs().flag("largest");
  visit_number(x.dtype(), [&]<class T>() {
    if (k == 0) return;
    for_lines(context.host(), around, k, [&](int64_t from, int64_t to) {
      const auto at = [&](int64_t i) { return elements<T>(x)[from + i * around.inner]; };
      const auto precedes = [&](int64_t a, int64_t b) {
        if (ranks_above(at(a), at(b))) return largest;
        return ranks_above(at(b), at(a)) ? !largest : a < b;
      };
      for (const int64_t index : leading(k, around.size, precedes)) {
        writable_elements<T>(values)[to] = at(index);
        writable_elements<int64_t>(indices)[to] = index;
        to += around.inner;
      }
    });
  });
  context.set(0, std::move(values));
  context.set(1, std::move(indices));
}

Kernel top_k_kernel() {
  return {
      .name = "top_k",
      .doc =
          "The k greatest elements along `axis` in order, or the least if `largest` is 0, and "
          "their INT64 indices. Equal elements keep their order; NaN counts as the greatest.",
      .args = {{"x", Role::kNumber}, {"k", Role::kInteger}},
      .attrs = {{"axis", AttributeKind::kInt, -1},
                {"largest", AttributeKind::kInt, 1},
                {"sorted", AttributeKind::kInt, 1}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        const Type& x = context.args[0];
        const int axis = checked_axis(context.attrs.integer("axis"), x.shape().rank());
        const Shape shape = splice(x.shape(), axis, axis + 1, {literal_size(context, 1)});
        return {Type(x.dtype(), shape), Type(DType::kInt64, shape)};
      },
      .compute = compute_top_k,
      .gradient =
          [](Gradient& b) {
            b.set(0, apply("scatter_elements", {zeros_shaped_as(b.arg()), b.result(1), b.grad()},
                           {{"axis", b.attrs().integer("axis")}}));
          },
      .effects = Effects::kNone,
  };
}

}  // namespace

void add_reduce_kernels(Registry& registry) {
  registry.add(reduction("reduce_sum", "The sum; 0 of nothing.", Role::kNumber, Fold::kSum,
                         reduce_sum_gradient));
  registry.add(reduction("reduce_mean", "The mean; NaN of nothing.", Role::kFloat, Fold::kSum,
                         reduce_mean_gradient, /*averages=*/true));
  registry.add(reduction("reduce_prod", "The product; 1 of nothing.", Role::kNumber, Fold::kProduct,
                         reduce_prod_gradient));
  registry.add(reduction("reduce_max",
                         "The greatest element, or NaN if there is one; of nothing, the dtype's "
                         "least value. Of BOOL, whether any is true.",
                         Role::kAny, Fold::kMax, reduce_extreme_gradient));
  registry.add(reduction("reduce_min",
                         "The least element, or NaN if there is one; of nothing, the dtype's "
                         "greatest value. Of BOOL, whether all are true.",
                         Role::kAny, Fold::kMin, reduce_extreme_gradient));
  registry.add(sum_like_kernel());
  registry.add(arg_extreme("arg_max", true));
  registry.add(arg_extreme("arg_min", false));
  registry.add(top_k_kernel());
}

}  // namespace sluice
