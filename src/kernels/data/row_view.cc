#include "kernels/builtin_gradient.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"

namespace sluice {
namespace {

Shape shape_of_row(const Shape& shape) {
  if (shape.rank() == 0) fail("a scalar has no rows");
  return sub_shape(shape, 1, shape.rank());
}

void view_row(KernelContext& context) {
  const Tensor& x = context.arg(0);
  const int64_t rows = x.shape()[0];
  const int64_t row = checked_index(context.integer(1), rows);
  context.set(0, view(x, shape_of_row(x.shape()), row * (x.count() / rows)));
}

}  // namespace

void add_row_view_kernel(Registry& registry) {
  registry.add({
      .name = "row_view",
      .doc =
          "x[index] without a copy, so it keeps all of x in memory. A negative index counts from "
          "the end.",
      .args = {{"x", Role::kAny}, {"index", Role::kInteger}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {Type(context.args[0].dtype(), shape_of_row(context.args[0].shape()))};
      },
      .compute = view_row,
      .gradient =
          [](Gradient& b) {
            if (!b.needs(0)) return;
            const Var sum = BuiltinGradient::of(b).take_sum(0);
            b.set(0, apply("scatter_slices", {sum, b.arg(1), b.grad()}, {{"reduction", "add"}}));
          },
      .effects = Effects::kNone,
  });
}

}  // namespace sluice
