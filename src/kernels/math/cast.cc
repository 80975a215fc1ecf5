#include "kernels/math/cast.h"

#include "kernels/math/elementwise.h"
#include "kernels/math/gradients.h"
#include "kernels/registry.h"
#include "tensor/arithmetic.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

template <class To>
struct CastTo {
  To operator()(auto x) const noexcept { return arithmetic::cast<To>(x); }
};

std::vector<Type> infer_cast(const InferContext& context) {
  const DType from = context.args[0].dtype();
  const DType to = context.attrs.dtype("to");
  if ((from == DType::kString) != (to == DType::kString)) {
    fail("{} cannot be cast to {}", to_string(from), to_string(to));
  }
  return {Type(to, context.args[0].shape())};
}

void compute_cast(KernelContext& context) {
  const DType from = context.arg(0).dtype();
  const DType to = context.attrs().dtype("to");
  if (from == to) return context.set(0, context.take(0));
  map_elements(context, cast_loop(from, to));
}

}  // namespace

ElementLoop cast_loop(DType from, DType to) {
  if (from == DType::kString) return {.result = to};
  const RowLoop run = visit_plain(from, [&]<class From>() {
    return visit_plain(to, [&]<class To>() -> RowLoop {
      constexpr bool kHot = std::same_as<To, float> || std::same_as<From, float>;
      return vectorized_if<kHot, &elementwise::loop<CastTo<To>, 0, elementwise::Stored<From>>>();
    });
  });
  return {run, to};
}

Tensor cast_tensor(KernelHost& host, Tensor tensor, DType to) {
  const DType from = tensor.dtype();
  if (from == to) return tensor;
  Value arg = std::move(tensor);
  Value result;
  const CheckedAttributes none;
  KernelContext context(host, none, {&arg, 1}, {&result, 1});
  map_elements(context, cast_loop(from, to));
  return std::move(result).tensor();
}

void add_cast_kernel(Registry& registry) {
  Kernel kernel{
      .name = "cast",
      .doc =
          "x converted to the dtype `to`. Integer to integer wraps. Float to integer truncates and "
          "saturates, and NaN gives 0. Conversion to a float rounds to nearest. As a BOOL, "
          "anything but 0 is true, even NaN.",
      .args = {{"x", Role::kTensor}},
      .attrs = {{.name = "to", .kind = AttributeKind::kDType, .required = true}},
      .infer = infer_cast,
      .compute = compute_cast,
      .gradient = [](Gradient& b) { b.set(0, cast_as(b.grad(), b.arg())); },
      .primitive = Primitive::kCast,
  };
  registry.add(with_loops(std::move(kernel), [](DType from, const CheckedAttributes& attrs) {
    return cast_loop(from, attrs.dtype("to"));
  }));
}

}  // namespace sluice
