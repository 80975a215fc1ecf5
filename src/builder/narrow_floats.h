// Counts, long sums and the steps of a gradient do not fit 16 bits, so what the builder emits for
// them is computed in FLOAT32. For other dtypes these two emit nothing.
#pragma once

#include "sluice/ops.h"
#include "tensor/dtype.h"

namespace sluice {

inline Var widened(const Var& x, Origin origin) {
  const DType dtype = x.type().dtype();
  return is_narrow(dtype) ? cast(x, computed_as(dtype), origin) : x;
}

inline Var narrowed(const Var& wide, DType dtype, Origin origin) {
  return is_narrow(dtype) ? cast(wide, dtype, origin) : wide;
}

}  // namespace sluice
