// Running sums.
#include <algorithm>
#include <array>

#include "kernels/kernel.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "tensor/arithmetic.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

// Sums `lanes` neighbouring lanes in place. Floats add up in FLOAT64, as in PyTorch, so that a long
// lane does not drift.
template <class T, int64_t kMostLanes>
void accumulate_lanes(T* first, int64_t lanes, int64_t size, int64_t stride, bool exclusive) {
  using Sum = std::conditional_t<std::integral<T>, T, double>;
  std::array<Sum, kMostLanes> sums{};
  for (int64_t i = 0; i < size; ++i) {
    T* row = first + i * stride;
    for (int64_t lane = 0; lane < std::min(lanes, kMostLanes); ++lane) {
      const Sum before = sums[lane];
      sums[lane] = arithmetic::add<Sum>(before, row[lane]);
      row[lane] = static_cast<T>(exclusive ? before : sums[lane]);
    }
  }
}

void compute_cumsum(KernelContext& context) {
  constexpr int64_t kLanes = 64;
  const CheckedAttributes& attrs = context.attrs();
  const int axis = checked_axis(attrs.integer("axis"), context.arg(0).shape().rank());
  if (context.arg(0).count() == 0) return context.set(0, context.take(0));
  Tensor x = context.take_writable(0);
  const AroundAxis around(x.shape(), axis);
  const bool exclusive = attrs.flag("exclusive"), reverse = attrs.flag("reverse");
  const int64_t stride = reverse ? -around.inner : around.inner;
  visit_number(x.dtype(), [&]<class T>() {
    for (int64_t outer = 0; outer < around.outer; ++outer) {
      T* first = writable_elements<T>(x) +
                 (outer * around.size + (reverse ? around.size - 1 : 0)) * around.inner;
      if (around.inner == 1) {
        accumulate_lanes<T, 1>(first, 1, around.size, stride, exclusive);
        continue;
      }
      for (int64_t lane = 0; lane < around.inner; lane += kLanes) {
        accumulate_lanes<T, kLanes>(first + lane, around.inner - lane, around.size, stride,
                                    exclusive);
      }
    }
  });
  context.set(0, std::move(x));
}

}  // namespace

void add_cumsum_kernel(Registry& registry) {
  registry.add({
      .name = "cumsum",
      .doc = "Running sums along `axis`. `reverse` sums from the end, and `exclusive` leaves each "
             "element out of its own sum. Integers wrap.",
      .args = {{"x", Role::kNumber}},
      .attrs = {{"axis", AttributeKind::kInt, 0},
                {"exclusive", AttributeKind::kInt, 0},
                {"reverse", AttributeKind::kInt, 0}},
      .infer =
          [](const InferContext& context) {
            checked_axis(context.attrs.integer("axis"), context.args[0].shape().rank());
            return context.args;
          },
      .compute = compute_cumsum,
      .gradient =
          [](Gradient& b) {
            Attributes attributes = b.attrs().all();
            attributes["reverse"] = !b.attrs().flag("reverse");
            b.set(0, apply("cumsum", {b.grad()}, attributes));
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
}

}  // namespace sluice
