// Steps that many gradient functions share.
#pragma once

#include <vector>

#include "kernels/kernel.h"

namespace sluice {

// Sets the gradient of an argument that was broadcast, if it is needed, from `gradient()`, which
// has the shape of the result.
template <class Gradient>
void set_unbroadcast(Gradient& b, int arg, const Gradient& gradient) {
  if (!b.needs(arg)) return;
  const Var whole = gradient();
  const Var like = b.arg(arg);
  const bool same = like.type().shape().count() >= 0 && like.type() == whole.type();
  b.set(arg, same ? whole : apply("sum_like", {whole, like}));
}

// `operands`, followed by the op's arguments from `first` on.
inline std::vector<Operand> with_args(std::vector<Operand> operands, Gradient& b, int first) {
  for (int arg = first; arg < b.arg_count(); ++arg) operands.emplace_back(b.arg(arg));
  return operands;
}

inline Var zeros_shaped_as(const Var& x) { return apply("expand_like", {0, x}); }

inline Var zero_unless(const Var& condition, const Var& x) {
  return apply("where", {condition, x, 0});
}

inline Var hard_swish_slope(const Var& x) {
  const Var curve = zero_unless(x > -3, x / 3 + 0.5);
  return apply("where", {x < 3, curve, 1});
}

inline Var cast_as(const Var& x, const Var& model) {
  return apply("cast", {x}, {{"to", model.type().dtype()}});
}

// Each element's row-major position, as INT64.
inline Var positions_in(const Var& x) {
  return apply("reshape_like", {apply("range", {0, apply("size", {x})}), x});
}

// For a piecewise constant function.
inline void zero_gradient(Gradient& /*b*/) {}

}  // namespace sluice
