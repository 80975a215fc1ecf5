#include "kernels/shape/resample.h"

#include <algorithm>
#include <utility>

#include "kernels/math/cast.h"
#include "kernels/math/vectorize.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

// One [size, inner] part of the source, and the [count, inner] part that it is resized to.
template <class T>
struct Resampling {
  int64_t size, count, inner;
  const int64_t* sources;
  const T* shares;  // Or null.
};

template <class T>
void resample_part(Resampling<T> how, const T* from, T* to) {
  const int64_t inner = how.inner, last = how.size - 1;
  if (inner == 1 && how.shares == nullptr) {
    for (int64_t i = 0; i < how.count; ++i) to[i] = from[how.sources[i]];
  } else if (inner == 1) {
#pragma omp simd
    for (int64_t i = 0; i < how.count; ++i) {
      const int64_t source = how.sources[i];
      const T share = how.shares[i];
      to[i] = (1 - share) * from[source] + share * from[source < last ? source + 1 : last];
    }
  } else {
    for (int64_t i = 0; i < how.count; ++i, to += inner) {
      const T* first = from + how.sources[i] * inner;
      if (how.shares == nullptr) {
#pragma omp simd
        for (int64_t j = 0; j < inner; ++j) to[j] = first[j];
        continue;
      }
      const T* second = how.sources[i] < last ? first + inner : first;
      const T share = how.shares[i];
#pragma omp simd
      for (int64_t j = 0; j < inner; ++j) to[j] = (1 - share) * first[j] + share * second[j];
    }
  }
}

// Sources never decrease, so only the sums for the current source and the next are unfinished.
template <class T>
void resample_line_back(Resampling<T> how, const T* from, T* to) {
  T sum = 0, next = 0;
  int64_t at = 0;
  for (int64_t i = 0; i < how.count; ++i) {
    for (; at < how.sources[i]; ++at) to[at] = std::exchange(sum, std::exchange(next, 0));
    if (how.shares == nullptr) {
      sum += from[i];
    } else {
      sum += (1 - how.shares[i]) * from[i];
      next += how.shares[i] * from[i];
    }
  }
  for (; at < how.size; ++at) to[at] = std::exchange(sum, std::exchange(next, 0));
}

template <class T>
void resample_part_back(Resampling<T> how, const T* from, T* to) {
  const int64_t inner = how.inner;
  if (inner == 1) return resample_line_back(how, from, to);
  std::fill_n(to, how.size * inner, T{});
  for (int64_t i = 0; i < how.count; ++i, from += inner) {
    T* first = to + how.sources[i] * inner;
    const T share = how.shares != nullptr ? how.shares[i] : 0;
#pragma omp simd
    for (int64_t j = 0; j < inner; ++j) first[j] += (1 - share) * from[j];
    if (share == 0) continue;
#pragma omp simd
    for (int64_t j = 0; j < inner; ++j) first[inner + j] += share * from[j];
  }
}

template <bool kBack>
Tensor resample_floats(KernelContext& context, const Tensor& x, int axis, const AxisTaps& taps) {
  const AroundAxis around(x.shape(), axis);
  const int64_t made = kBack ? taps.source_size : taps.sources.count();
  Tensor result = context.allocate(x.dtype(), splice(x.shape(), axis, axis + 1, {made}));
  const Tensor shares =
      taps.shares.has_value() ? cast_tensor(context.host(), taps.shares, x.dtype()) : Tensor();
  visit_float(x.dtype(), [&]<class T>() {
    const Resampling<T> how{taps.source_size, taps.sources.count(), around.inner,
                            elements<int64_t>(taps.sources),
                            shares.has_value() ? elements<T>(shares) : nullptr};
    constexpr auto kPart = kBack ? &resample_part_back<T> : &resample_part<T>;
    const auto run = vectorized_if<std::same_as<T, float>, kPart>();
    const T* from = elements<T>(x);
    T* to = writable_elements<T>(result);
    const int64_t cost = std::max(made, around.size) * around.inner;
    for_ranges(context.host(), around.outer, cost, [&](int64_t first, int64_t last) {
      for (int64_t part = first; part < last; ++part) {
        run(how, from + part * around.size * around.inner, to + part * made * around.inner);
      }
    });
  });
  return result;
}

}  // namespace

Tensor resample(KernelContext& context, const Tensor& x, int axis, const AxisTaps& taps) {
  const bool computes = is_float(x.dtype()) && !is_narrow(x.dtype());
  return computes ? resample_floats<false>(context, x, axis, taps)
                  : gather_slices(context, x, taps.sources, axis);
}

Tensor resample_back(KernelContext& context, const Tensor& grad, int axis, const AxisTaps& taps) {
  return resample_floats<true>(context, grad, axis, taps);
}

}  // namespace sluice
