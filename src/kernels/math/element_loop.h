// The arithmetic of an elementwise kernel, as a loop over contiguous elements. The kernel's own
// computation and every fused one run the same loop.
#pragma once

#include <array>
#include <functional>

#include "kernels/kernel.h"
#include "kernels/primitive.h"

namespace sluice {

// The attributes of an activation, such as the slope of leaky_relu.
struct Coefficients {
  double alpha = 0;
  double beta = 0;
};

// A contiguous range of the result, and the operands' elements for it. `out` may be one of `in`.
struct ElementRow {
  static constexpr int kMaxOperands = 3;

  void* out;
  std::array<const void*, kMaxOperands> in;
  unsigned repeated;  // Bit i: operand i is one element, broadcast. Never set for all operands.
  int64_t count;
  Coefficients coefficients;
};

using RowLoop = void (*)(const ElementRow&);

// The same arithmetic on one or two float scalars of one dtype, passed as doubles.
using RealFunction = double (*)(double first, double last, const Coefficients&);

struct ElementLoop {
  RowLoop run = nullptr;
  DType result = DType::kBool;
  bool may_throw = false;  // For some values, as integer division does.
  Coefficients coefficients;
  RealFunction on_reals = nullptr;  // If the operands and the result are floats.
  Primitive primitive = Primitive::kNone;
};

struct detail::Elementwise {
  // For a call whose last argument has this dtype, once widened: see widened.h.
  std::function<ElementLoop(DType, const CheckedAttributes&)> loop;
};

// The functions below take a kernel that has `elementwise`, and the dtype of a call's last
// argument.

// Whether the kernel computes in a wider dtype than `dtype`, and rounds its result back.
bool widens_elements(const Kernel& kernel, DType dtype);
ElementLoop element_loop(const Kernel& kernel, DType dtype, const CheckedAttributes& attrs);
// Whether the call can fail even though its arguments' shapes broadcast.
inline bool may_refuse_elements(const Kernel& kernel, DType dtype, const CheckedAttributes& attrs) {
  return element_loop(kernel, dtype, attrs).may_throw;
}

}  // namespace sluice
