#include <functional>

#include "kernels/math/elementwise.h"
#include "kernels/registry.h"

namespace sluice {

void add_logic_kernels(Registry& registry) {
  using enum Role;
  registry.add(binary_kernel<kAny>("equal", "a == b, also of strings. NaN equals nothing.",
                                   std::equal_to<>()));
  registry.add(binary_kernel<kAny>("not_equal", "a != b, also of strings.", std::not_equal_to<>()));
  registry.add(binary_kernel<kNumber>("less", "a < b.", std::less<>()));
  registry.add(binary_kernel<kNumber>("less_equal", "a <= b.", std::less_equal<>()));
  registry.add(binary_kernel<kNumber>("greater", "a > b.", std::greater<>()));
  registry.add(binary_kernel<kNumber>("greater_equal", "a >= b.", std::greater_equal<>()));
  registry.add(binary_kernel<kBool>("logical_and", "Whether both are true.", std::logical_and<>()));
  registry.add(binary_kernel<kBool>("logical_or", "Whether either is true.", std::logical_or<>()));
  registry.add(unary_kernel<kBool>("logical_not", "Whether x is false.", std::logical_not<>()));
}

}  // namespace sluice
