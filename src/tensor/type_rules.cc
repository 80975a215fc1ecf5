#include "tensor/type_rules.h"

#include <algorithm>
#include <cmath>

#include "tensor/arithmetic.h"
#include "tensor/body.h"
#include "tensor/dtype.h"
#include "tensor/narrow.h"

namespace sluice {
namespace {

constexpr bool is_wide_plain(DType dtype) { return is_plain(dtype) && !is_narrow(dtype); }

template <class To, class From>
bool survives(From before, To after) {
  if constexpr (FloatElement<From> && FloatElement<To>) {
    return std::isfinite(before) == std::isfinite(after);
  } else {
    // A long double holds every value of every dtype.
    return static_cast<long double>(before) == static_cast<long double>(after);
  }
}

}  // namespace

bool sizes_agree(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](int64_t x, int64_t y) { return x == y || x < 0 || y < 0; });
}

bool same_but_for_sizes(const Type& a, const Type& b) {
  if (a.kind() != b.kind()) return false;
  if (a.kind() == Type::Kind::kList) return same_but_for_sizes(a.elements()[0], b.elements()[0]);
  return a.is_tensor() ? a.dtype() == b.dtype() && a.shape().rank() == b.shape().rank() : a == b;
}

bool compatible(const Type& a, const Type& b) {
  if (!same_but_for_sizes(a, b)) return false;
  if (a.kind() == Type::Kind::kList) return compatible(a.elements()[0], b.elements()[0]);
  return sizes_agree(a.shape(), b.shape());
}

Type widen(const Type& a, const Type& b) {
  if (a.kind() == Type::Kind::kList) return Type::list(widen(a.elements()[0], b.elements()[0]));
  if (!a.is_tensor()) return a;
  Shape shape = a.shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != b.shape()[axis]) shape[axis] = -1;
  }
  return {a.dtype(), shape};
}

Type gathered_type(const Type& type) {
  Shape shape = type.is_scalar() ? Shape{1} : type.shape();
  shape[0] = -1;
  return {type.dtype(), shape};
}

bool has_fixed_size(const Type& type) {
  if (type.kind() == Type::Kind::kList) return has_fixed_size(type.elements()[0]);
  return std::ranges::any_of(type.shape(), [](int64_t size) { return size >= 0; });
}

void check_sizes(const Value& value, const Type& type) {
  if (type.kind() == Type::Kind::kList) {
    for (const Value& item : value.items()) check_sizes(item, type.elements()[0]);
  } else if (type.is_tensor() && !sizes_agree(value.tensor().shape(), type.shape())) {
    fail("its shape is {}, not {}", to_string(value.tensor().shape()), to_string(type.shape()));
  }
}

Tensor convert_exactly(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  if (tensor.dtype() == DType::kString || dtype == DType::kString) {
    fail("it holds {}, not {}", to_string(tensor.dtype()), to_string(dtype));
  }
  if (is_narrow(tensor.dtype())) return convert_exactly(widened(tensor), dtype);
  Tensor result = uninitialized(dtype, tensor.shape());
  visit_if<is_wide_plain>(tensor.dtype(), [&]<class From>() {
    visit_plain(dtype, [&]<class To>() {
      To* next = writable_elements<To>(result);
      for (const From value : tensor.values<From>()) {
        *next = arithmetic::cast<To>(value);
        if (!survives(value, *next++)) {
          fail("it holds {}, which {} cannot represent", to_string(Tensor(value)),
               to_string(dtype));
        }
      }
    });
  });
  return result;
}

}  // namespace sluice
