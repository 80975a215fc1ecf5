#include "tensor/arithmetic.h"

#include <algorithm>
#include <cmath>

#include "kernels/math/elementwise.h"
#include "kernels/math/fold.h"
#include "kernels/math/gradients.h"
#include "kernels/registry.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

void add_gradient(Gradient& b) {
  for (const int arg : {0, 1}) set_unbroadcast(b, arg, [&] { return b.grad(); });
}

void sub_gradient(Gradient& b) {
  set_unbroadcast(b, 0, [&] { return b.grad(); });
  set_unbroadcast(b, 1, [&] { return -b.grad(); });
}

void mul_gradient(Gradient& b) {
  for (const int arg : {0, 1}) set_unbroadcast(b, arg, [&] { return b.grad() * b.arg(1 - arg); });
}

void div_gradient(Gradient& b) {
  set_unbroadcast(b, 0, [&] { return b.grad() / b.arg(1); });
  set_unbroadcast(b, 1, [&] {
    const Var scaled = b.grad() * b.result();
    return -(scaled / b.arg(1));
  });
}

void mod_gradient(Gradient& b) {
  set_unbroadcast(b, 0, [&] { return b.grad(); });
  set_unbroadcast(b, 1, [&] {
    const Var quotient = (b.result() - b.arg(0)) / b.arg(1);
    return b.grad() * quotient;
  });
}

// Equal arguments share the gradient, as in PyTorch.
void extreme_gradient(Gradient& b) {
  const Var tied = b.arg(0) == b.arg(1);
  const Var share = apply("where", {tied, b.grad() / 2, b.grad()});
  for (const int arg : {0, 1}) {
    set_unbroadcast(b, arg, [&] { return zero_unless(b.arg(arg) == b.result(), share); });
  }
}

struct Clip {
  template <class T>
  T operator()(T x, T low, T high) const noexcept {
    // With one comparison for each bound, the loop needs no branch. A NaN in x fails both, and so
    // passes through.
    const T raised = x < low ? low : x;
    return high < raised ? high : raised;
  }
};

// The bounds are scalars, so this is the only way in which the operands can repeat.
template <class T>
void clip_loop(const ElementRow& row) {
  using elementwise::Source;
  if constexpr (std::floating_point<T>) {
    for (const void* bound : {row.in[1], row.in[2]}) {
      const T value = *static_cast<const T*>(bound);
      if (!std::isnan(value)) continue;
      std::fill_n(static_cast<T*>(row.out), row.count, value);
      return;
    }
  }
  elementwise::run(Clip(), static_cast<T*>(row.out), row.count, Source<T, false>(row.in[0]),
                   Source<T, true>(row.in[1]), Source<T, true>(row.in[2]));
}

void clip_gradient(Gradient& b) {
  const Var inside = b.arg(0) == b.result();
  set_unbroadcast(b, 0, [&] { return zero_unless(inside, b.grad()); });
  if (!b.needs(1) && !b.needs(2)) return;
  const Var clipped = apply("where", {inside, 0, b.grad()});
  const Var capped = apply("max", {b.arg(0), b.arg(1)}) > b.arg(2);
  set_unbroadcast(b, 1, [&] { return apply("where", {capped, 0, clipped}); });
  set_unbroadcast(b, 2, [&] { return zero_unless(capped, clipped); });
}

Kernel clip_kernel() {
  Kernel kernel{
      .name = "clip",
      .doc = "x, raised to the scalar `min` and then lowered to the scalar `max`.",
      .args = {{"x", Role::kNumber}, {"min", Role::kNumber}, {"max", Role::kNumber}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        if (!context.args[1].is_scalar() || !context.args[2].is_scalar()) {
          fail("the bounds must be scalars");
        }
        return {context.args[0]};
      },
      .gradient = clip_gradient,
      .primitive = Primitive::kClip,
  };
  return with_loops(std::move(kernel), [](DType dtype, const CheckedAttributes&) {
    return visit_number(dtype, []<class T>() {
      return ElementLoop{vectorized_if<std::same_as<T, float>, &clip_loop<T>>(), kDTypeOf<T>};
    });
  });
}

}  // namespace

void add_arithmetic_kernels(Registry& registry) {
  using enum Role;
  registry.add(as_primitive(
      Primitive::kAdd,
      binary_kernel<kNumber>(
          "add", "a + b. Integers wrap.",
          [](auto a, auto b) noexcept { return arithmetic::add(a, b); }, add_gradient)));
  registry.add(as_primitive(
      Primitive::kSub,
      binary_kernel<kNumber>(
          "sub", "a - b. Integers wrap.",
          [](auto a, auto b) noexcept { return arithmetic::sub(a, b); }, sub_gradient)));
  registry.add(as_primitive(
      Primitive::kMul,
      binary_kernel<kNumber>(
          "mul", "a * b. Integers wrap.",
          [](auto a, auto b) noexcept { return arithmetic::mul(a, b); }, mul_gradient)));
  registry.add(as_primitive(
      Primitive::kDiv,
      binary_kernel<kNumber>(
          "div", "a / b. Integers truncate, and an integer divisor of zero fails.",
          []<class T>(T a, T b) noexcept(std::floating_point<T>) { return arithmetic::div(a, b); },
          div_gradient)));
  registry.add(as_primitive(
      Primitive::kMod,
      binary_kernel<kNumber>(
          "mod", "The remainder of a / b, with the sign of a. An integer divisor of zero fails.",
          []<class T>(T a, T b) noexcept(std::floating_point<T>) { return arithmetic::mod(a, b); },
          mod_gradient)));
  registry.add(as_primitive(Primitive::kNeg, unary_kernel<kNumber>(
                                                 "neg", "-x. Integers wrap.",
                                                 [](auto x) noexcept { return arithmetic::neg(x); },
                                                 [](Gradient& b) { b.set(0, -b.grad()); })));
  registry.add(as_primitive(
      Primitive::kMax,
      binary_kernel<kNumber>(
          "max", "The greater of a and b, or NaN if either is.",
          [](auto a, auto b) noexcept { return max_or_nan(a, b); }, extreme_gradient)));
  registry.add(as_primitive(
      Primitive::kMin,
      binary_kernel<kNumber>(
          "min", "The lesser of a and b, or NaN if either is.",
          [](auto a, auto b) noexcept { return min_or_nan(a, b); }, extreme_gradient)));
  registry.add(clip_kernel());
}

}  // namespace sluice
