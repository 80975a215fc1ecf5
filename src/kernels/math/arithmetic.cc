#include "tensor/arithmetic.h"

#include "kernels/math/elementwise.h"
#include "kernels/registry.h"

namespace sluice {

void add_arithmetic_kernels(Registry& registry) {
  using enum Role;
  registry.add(binary_kernel<kNumber>("add", "a + b. Integers wrap.", [](auto a, auto b) noexcept {
    return arithmetic::add(a, b);
  }));
  registry.add(binary_kernel<kNumber>("sub", "a - b. Integers wrap.", [](auto a, auto b) noexcept {
    return arithmetic::sub(a, b);
  }));
  registry.add(binary_kernel<kNumber>("mul", "a * b. Integers wrap.", [](auto a, auto b) noexcept {
    return arithmetic::mul(a, b);
  }));
  registry.add(binary_kernel<kNumber>(
      "div", "a / b. Integers truncate, and an integer divisor of zero fails.",
      []<class T>(T a, T b) noexcept(std::floating_point<T>) { return arithmetic::div(a, b); }));
  registry.add(binary_kernel<kNumber>(
      "mod", "The remainder of a / b, with the sign of a. An integer divisor of zero fails.",
      [](auto a, auto b) { return arithmetic::mod(a, b); }));
  registry.add(unary_kernel<kNumber>("neg", "-x. Integers wrap.",
                                     [](auto x) noexcept { return arithmetic::neg(x); }));
}

}  // namespace sluice
