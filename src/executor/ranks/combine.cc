#include "executor/ranks/combine.h"

#include <algorithm>
#include <cmath>

#include "tensor/arithmetic.h"
#include "tensor/dtype.h"
#include "tensor/narrow.h"

namespace sluice {
namespace {

// `out` may be `a` or `b`.
template <class T>
void combine_pair(proto::Collective::Reduction reduction, const T* a, const T* b, T* out,
                  int64_t count) {
  const auto each = [&](auto combine) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = combine(a[i], b[i]);
  };
  switch (reduction) {
    case proto::Collective::PROD:
      return each([](T x, T y) { return arithmetic::mul(x, y); });
    case proto::Collective::MIN:
      return each([](T x, T y) { return y < x || std::isnan(y) ? y : x; });
    case proto::Collective::MAX:
      return each([](T x, T y) { return y > x || std::isnan(y) ? y : x; });
    default:
      return each([](T x, T y) { return arithmetic::add(x, y); });
  }
}

}  // namespace

Tensor reduce_in_order(std::vector<Tensor> parts, proto::Collective::Reduction reduction,
                       BufferPool* pool) {
  if (const DType dtype = parts[0].dtype(); is_narrow(dtype)) {
    for (Tensor& part : parts) part = widened(std::move(part));
    return narrowed(reduce_in_order(std::move(parts), reduction, pool), dtype);
  }
  Tensor out = is_exclusive(parts[0])   ? parts[0]
               : is_exclusive(parts[1]) ? parts[1]
                                        : uninitialized(parts[0].dtype(), parts[0].shape(), pool);
  visit_number(out.dtype(), [&]<class T>() {
    for (size_t i = 1; i < parts.size(); ++i) {
      combine_pair(reduction, elements<T>(i == 1 ? parts[0] : out), elements<T>(parts[i]),
                   writable_elements<T>(out), out.count());
    }
  });
  return out;
}

Tensor join_rows(const std::vector<Tensor>& parts, BufferPool* pool) {
  Shape shape = parts[0].shape();
  for (size_t i = 1; i < parts.size(); ++i) shape[0] += parts[i].shape()[0];
  Tensor out = uninitialized(parts[0].dtype(), shape, pool);
  visit_any(out.dtype(), [&]<class T>() {
    T* next = writable_elements<T>(out);
    for (const Tensor& part : parts) next = std::copy_n(elements<T>(part), part.count(), next);
  });
  return out;
}

}  // namespace sluice
