// The derivative of a product with respect to one factor is the product of the others. Dividing the
// whole product by that factor fails for a zero, so zeros are counted separately.
#pragma once

#include "kernels/math/gradients.h"

namespace sluice {

// Describes single factors or, once reduced by product and sum, all the factors of a product.
struct Factors {
  static Factors of(const Var& x) {
    const Var is_zero = x == 0;
    return {apply("where", {is_zero, 1, x}), cast_as(is_zero, x), zero_unless(is_zero, x)};
  }

  Var product_without(const Factors& own) const {
    const Var count = zero_count - own.zero_count;
    const Var rest = nonzero / own.nonzero;
    const Var is_single = count == 1;
    const Var with_zero = zero_unless(is_single, rest * (zeros - own.zeros));
    return apply("where", {count == 0, rest, with_zero});
  }

  Var nonzero;  // Each zero is replaced by 1.
  Var zero_count;
  Var zeros;  // Always 0, but second derivatives flow through it.
};

}  // namespace sluice
