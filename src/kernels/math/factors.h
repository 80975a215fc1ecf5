// The slope of a product by one factor is the product of the others. Dividing the whole by that
// factor fails for a zero, so zeros are counted apart.
#pragma once

#include "kernels/math/gradients.h"

namespace sluice {

// Of single factors; or, multiplied and summed, of all those of a product.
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

  Var nonzero;  // With 1 for each zero.
  Var zero_count;
  Var zeros;  // All 0, but a second derivative passes it.
};

}  // namespace sluice
