#include "kernels/math/fold.h"
#include "kernels/registry.h"

namespace sluice {
namespace {

AxisSet reduced_axes(const Attrs& attrs, int rank) {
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

Kernel reduction(const char* name, const std::string& what, Role role, Fold how) {
  return {
      .name = name,
      .doc = what + " Over `axes`, or all of them; `keepdims` leaves each with a size of 1.",
      .args = {{"x", role}},
      .attrs = {{"axes", AttrKind::kInts}, {"keepdims", AttrKind::kInt, 0}},
      .infer = infer_reduction,
      .compute = [how](KernelContext& context) { context.set(0, reduce_argument(context, how)); },
  };
}

}  // namespace

void add_reduce_kernels(Registry& registry) {
  registry.add(reduction("reduce_sum", "The sum; 0 of nothing.", Role::kNumber, Fold::kSum));
  registry.add(
      reduction("reduce_prod", "The product; 1 of nothing.", Role::kNumber, Fold::kProduct));
  registry.add(reduction("reduce_max",
                         "The greatest element, or NaN if there is one; of nothing, the dtype's "
                         "least value. Of BOOL, whether any is true.",
                         Role::kAny, Fold::kMax));
  registry.add(reduction("reduce_min",
                         "The least element, or NaN if there is one; of nothing, the dtype's "
                         "greatest value. Of BOOL, whether all are true.",
                         Role::kAny, Fold::kMin));
}

}  // namespace sluice
