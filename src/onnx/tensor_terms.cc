#include "onnx/tensor_terms.h"

#include <algorithm>
#include <numeric>

#include "kernels/shape/axes.h"
#include "onnx/unsupported.h"
#include "tensor/dtype.h"

namespace sluice::onnx {

int axis_in(const Term& x, int64_t axis) { return checked_axis(axis, x.rank()); }

Integers axes_between(int64_t first, int64_t end) {
  Integers axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Term size(const Term& x, int64_t axis) {
  const int64_t known = x.shape()[axis_in(x, axis)];
  return known >= 0 ? x.writer().constant(known) : call("size", {x}, {{"axis", axis_in(x, axis)}});
}

Terms sizes(const Term& x, int first, std::optional<int> end) {
  Terms all;
  for (int axis = first; axis < end.value_or(x.rank()); ++axis) all.push_back(size(x, axis));
  return all;
}

Term product(Writer& writer, const Terms& factors) {
  Term result = writer.constant(int64_t{1});
  for (const Term& factor : factors) {
    if (factor.integer() == 1) continue;
    result = result.integer() == 1 && !factor.is_number() ? factor : result * factor;
  }
  return result;
}

Terms joined(Terms first, const Terms& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Term scalar(const Term& x) { return x.type().is_scalar() ? x : call("reshape", {x}); }

Terms scalars(const Term& vector, std::optional<int64_t> expected) {
  constexpr int64_t kMostScalars = 1 << 16;
  if (vector.type().is_scalar()) return {vector};
  if (vector.rank() != 1) fail("a vector is needed in the place of {}", to_string(vector.type()));
  const int64_t length = vector.shape()[0] >= 0 ? vector.shape()[0] : expected.value_or(-1);
  if (length < 0) unsupported("a list of sizes or axes whose length only a run can tell");
  if (length > kMostScalars) fail("{} sizes or axes are too many", length);
  Terms all;
  if (vector.known().has_value()) {
    visit_any(vector.dtype(), [&]<class T>() {
      for (const T& one : vector.known().values<T>()) all.push_back(vector.writer().constant(one));
    });
    return all;
  }
  const Term checked =
      vector.shape()[0] >= 0 ? vector : call("check_shape", {vector}, {{"shape", Shape{length}}});
  for (int64_t i = 0; i < length; ++i) all.push_back(gather(checked, i));
  return all;
}

std::optional<Integers> known_integers(const Terms& scalars) {
  Integers all;
  for (const Term& one : scalars) {
    const std::optional<int64_t> value = one.integer();
    if (!value) return {};
    all.push_back(*value);
  }
  return all;
}

Term number_like(const Term& x, double value) {
  return cast(x.writer().constant(value), x.dtype());
}

Term cast(const Term& x, DType dtype) {
  return x.type().is_tensor() && x.dtype() == dtype ? x : call("cast", {x}, {{"to", dtype}});
}

Term widened(const Term& x) { return is_float(x.dtype()) ? cast(x, computed_as(x.dtype())) : x; }

Term where(const Term& condition, const Term& if_true, const Term& if_false) {
  return call("where", {condition, if_true, if_false});
}

Term least(const Term& a, const Term& b) { return call("min", {a, b}); }
Term greatest(const Term& a, const Term& b) { return call("max", {a, b}); }

Term reduce(std::string_view kernel, const Term& x, const Integers& axes, bool keeps) {
  return axes.empty() ? x : call(kernel, {x}, {{"axes", axes}, {"keepdims", keeps}});
}

Term reshape(const Term& x, const Terms& sizes) {
  return call("reshape", joined({x}, sizes), {{"allowzero", 1}});
}

Term transpose(const Term& x, const Integers& order) {
  return order == axes_between(0, x.rank()) ? x : call("transpose", {x}, {{"perm", order}});
}

Term move_axis(const Term& x, int from, int to) {
  Integers order = axes_between(0, x.rank());
  order.erase(order.begin() + axis_in(x, from));
  order.insert(order.begin() + axis_in(x, to), axis_in(x, from));
  return transpose(x, order);
}

Term squeeze(const Term& x, const Integers& axes) {
  return axes.empty() ? x : call("squeeze", {x}, {{"axes", axes}});
}

Term unsqueeze(const Term& x, const Integers& axes) {
  return axes.empty() ? x : call("unsqueeze", {x}, {{"axes", axes}});
}

Term along(const Term& x, int axis, int rank) {
  return unsqueeze(x, axes_between(x.rank(), rank - axis));
}

Term concat(const Terms& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : call("concat", parts, {{"axis", axis}});
}

Term slice(const Term& x, int64_t axis, const Term& start, const Term& end) {
  return call("slice", {x, start, end}, {{"axes", Integers{axis}}});
}

Term gather(const Term& x, const Term& indices, int64_t axis) {
  return call("gather", {x, indices}, {{"axis", axis}});
}

Term pad(const Term& x, int64_t axis, const Term& before, const Term& after, const Term& value) {
  if (before.integer() == 0 && after.integer() == 0) return x;
  return call("pad", {x, value, before, after}, {{"axes", Integers{axis}}});
}

Term zero_like(const Term& x) { return x.writer().constant(Tensor::zeros(x.dtype(), {})); }

Term fill(const Term& value, const Terms& sizes) { return call("fill", joined({value}, sizes)); }

Term positions(Writer& writer, const Term& count, DType dtype) {
  return cast(writer.call("range", {writer.constant(int64_t{0}), count}), dtype);
}

}  // namespace sluice::onnx
