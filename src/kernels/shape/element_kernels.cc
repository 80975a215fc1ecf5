#include "kernels/shape/element_kernels.h"

#include <algorithm>

#include "kernels/shape/axes.h"
#include "kernels/shape/index_shortcuts.h"

namespace sluice {
namespace {

int64_t checked_part(const KernelContext& context, int indices) {
  const Shape& shape = context.arg(0).shape();
  int64_t part = 0;
  for (int axis = 0; axis < indices; ++axis) {
    part = part * shape[axis] + checked_index(context.integer(axis + 1), shape[axis]);
  }
  return part;
}

Shape part_shape(const Shape& whole, size_t indices) {
  return sub_shape(whole, static_cast<int>(indices), whole.rank());
}

void compute_part(KernelContext& context) {
  const Tensor& data = context.arg(0);
  const int indices = context.arg_count() - 1;
  const int64_t part = checked_part(context, indices);
  Tensor result = context.allocate(data.dtype(), part_shape(data.shape(), indices));
  const size_t bytes = byte_count(result);
  std::copy_n(elements(data) + part * bytes, bytes, writable_elements(result));
  context.set(0, std::move(result));
}

void compute_with_element(KernelContext& context) {
  const int last = context.arg_count() - 1;
  const int64_t at = checked_part(context, last - 1);
  Tensor data = context.take_writable(0);
  visit_plain(data.dtype(), [&]<class T>() {
    scatter_stretch(scatter_reduction(context.attrs()), elements<T>(context.arg(last)), 1,
                    writable_elements<T>(data) + at);
  });
  context.set(0, std::move(data));
}

std::shared_ptr<const Kernel> on_tensor_and_scalars(Kernel kernel) {
  kernel.args = {{"data", Role::kTensor}, {"scalars", Role::kTensor, Count::kMany}};
  kernel.effects = Effects::kNone;
  return std::make_shared<const Kernel>(std::move(kernel));
}

}  // namespace

const std::shared_ptr<const Kernel>& part_at_kernel() {
  static const auto kKernel = on_tensor_and_scalars({
      .name = "part_at",
      .infer = [](const InferContext& context) -> std::vector<Type> {
        const Type& data = context.args[0];
        return {Type(data.dtype(), part_shape(data.shape(), context.args.size() - 1))};
      },
      .compute = compute_part,
      .shortcut = [](const ShortcutUse& use, Shortcut& out) { out = read_shortcut(use, true); },
  });
  return kKernel;
}

const std::shared_ptr<const Kernel>& with_element_kernel() {
  static const auto kKernel = on_tensor_and_scalars({
      .name = "with_element",
      .attrs = {{"reduction", AttributeKind::kString, "none"}},
      .infer = [](const InferContext& context) { return std::vector{context.args[0]}; },
      .compute = compute_with_element,
      .shortcut = [](const ShortcutUse& use,
                     Shortcut& out) { out = write_shortcut(use, scatter_reduction(use.attrs)); },
      .updates_all_or_nothing = true,
  });
  return kKernel;
}

const std::shared_ptr<const Kernel>& check_indices_kernel() {
  static const auto kKernel = on_tensor_and_scalars({
      .name = "check_indices",
      .infer = [](const InferContext&) { return std::vector<Type>{DType::kInt64}; },
      .compute =
          [](KernelContext& context) {
            context.set(0, checked_part(context, context.arg_count() - 1));
          },
      .shortcut = [](const ShortcutUse&, Shortcut& out) { out = check_shortcut(); },
  });
  return kKernel;
}

}  // namespace sluice
