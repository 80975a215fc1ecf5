// Kernels that make a tensor from a few numbers.
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"

namespace sluice {
namespace {

Kernel fill_kernel() {
  return {
      .name = "fill",
      .doc = "A tensor of these sizes in which every element is the scalar `value`.",
      .args = {{"value", Role::kAny}, {"sizes", Role::kInteger, Count::kMany}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        if (!context.args[0].is_scalar()) fail("the value must be a scalar");
        return {Type(context.args[0].dtype(), shape_operands(context, 1))};
      },
      .compute =
          [](KernelContext& context) {
            context.set(0, filled(context, context.arg(0), shape_operands(context, 1)));
          },
  };
}

}  // namespace

void add_create_kernels(Registry& registry) { registry.add(fill_kernel()); }

}  // namespace sluice
