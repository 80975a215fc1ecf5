#include <algorithm>
#include <functional>
#include <iterator>

#include "kernels/math/elementwise.h"
#include "kernels/math/gradients.h"
#include "kernels/registry.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

struct Choose {
  template <class T>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): by value, the choice needs no branch.
  T operator()(uint8_t condition, T a, T b) const noexcept(std::is_trivially_copyable_v<T>) {
    return condition != 0 ? a : b;
  }
};

Kernel where_kernel() {
  Kernel kernel{
      .name = "where",
      .doc = "a where the condition is true, and b elsewhere. All three broadcast.",
      .args = {{"condition", Role::kBool}, {"a", Role::kAny}, {"b", Role::kAny}},
      .infer = infer_broadcast,
      .gradient =
          [](Gradient& b) {
            set_unbroadcast(b, 1, [&] { return apply("where", {b.arg(0), b.grad(), 0}); });
            set_unbroadcast(b, 2, [&] { return apply("where", {b.arg(0), 0, b.grad()}); });
          },
      .primitive = Primitive::kSelect,
  };
  return with_loops(std::move(kernel), [](DType dtype, const CheckedAttributes&) {
    return visit_any(dtype, []<class T>() { return row_loop<Choose, bool, T, T>(); });
  });
}

template <class Op>
Kernel ordering_kernel(Primitive primitive, const char* name, const char* doc, Op op) {
  RowLoops loops = row_loops<Role::kNumber, 2>(op);
  loops[DType::kString] = row_loop<Op, std::string, std::string>();
  Kernel kernel = elementwise_kernel(name, doc, Role::kAny, 2, loops, true, nullptr);
  std::ranges::copy_if(kDTypes, std::back_inserter(kernel.dtypes),
                       [](DType dtype) { return is_wide_number(dtype) || !is_plain(dtype); });
  return as_primitive(primitive, std::move(kernel));
}

}  // namespace

void add_logic_kernels(Registry& registry) {
  using enum Role;
  registry.add(
      as_primitive(Primitive::kEqual,
                   binary_kernel<kAny>("equal", "a == b, also of strings. NaN equals nothing.",
                                       std::equal_to<>())));
  registry.add(as_primitive(
      Primitive::kNotEqual,
      binary_kernel<kAny>("not_equal", "a != b, also of strings.", std::not_equal_to<>())));
  registry.add(ordering_kernel(Primitive::kLess, "less",
                               "a < b. Strings are compared by their bytes.", std::less<>()));
  registry.add(ordering_kernel(Primitive::kLessEqual, "less_equal", "a <= b, also of strings.",
                               std::less_equal<>()));
  registry.add(
      ordering_kernel(Primitive::kGreater, "greater", "a > b, also of strings.", std::greater<>()));
  registry.add(ordering_kernel(Primitive::kGreaterEqual, "greater_equal",
                               "a >= b, also of strings.", std::greater_equal<>()));
  registry.add(as_primitive(
      Primitive::kAnd,
      binary_kernel<kBool>("logical_and", "Whether both are true.", std::logical_and<>())));
  registry.add(as_primitive(
      Primitive::kOr,
      binary_kernel<kBool>("logical_or", "Whether either is true.", std::logical_or<>())));
  registry.add(as_primitive(
      Primitive::kNot,
      unary_kernel<kBool>("logical_not", "Whether x is false.", std::logical_not<>())));
  registry.add(where_kernel());
}

}  // namespace sluice
