#include "kernels/math/fold.h"

#include <algorithm>
#include <limits>

#include "kernels/math/vectorize.h"
#include "kernels/shape/copy.h"
#include "tensor/arithmetic.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

// kFoldLanes columns are folded side by side. Up to kFoldRun rows are folded in sequence, and more
// than that pairwise.
constexpr int64_t kFoldLanes = 64;
constexpr int64_t kFoldRun = 32;
static_assert(kFoldRun >= Shortcut::kMostFoldedInOrder);

template <Fold kHow, class T>
T combine(T a, T b) {
  if constexpr (kHow == Fold::kSum) return arithmetic::add(a, b);
  if constexpr (kHow == Fold::kProduct) return arithmetic::mul(a, b);
  return kHow == Fold::kMax ? max_or_nan(a, b) : min_or_nan(a, b);
}

// Folds `rows` rows of `width` elements, `stride` apart, into the row `total`.
template <Fold kHow, class T>
void accumulate(const void* first, int64_t rows, int64_t stride, int64_t width, void* total) {
  T* out = static_cast<T*>(total);
  for (int64_t row = 0; row < rows; ++row) {
    const T* in = static_cast<const T*>(first) + row * stride;
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) out[i] = combine<kHow>(out[i], in[i]);
  }
}

// Like accumulate(), for one contiguous column, whose total can stay in a register.
template <Fold kHow, class T>
void fold_in_sequence(const void* first, int64_t count, void* total) {
  const T* in = static_cast<const T*>(first);
  T result = in[0];
  for (int64_t i = 1; i < count; ++i) result = combine<kHow>(result, in[i]);
  *static_cast<T*>(total) = result;
}

// The order of a fold, which is the same for every dtype and operation.
class Folder {
 public:
  Folder(Fold how, DType dtype) : bytes_(element_bytes(dtype)) {
    visit_if<is_number>(dtype == DType::kBool ? DType::kUint8 : dtype, [&]<class T>() {
      constexpr bool kHot = std::same_as<T, float>;
      accumulate_ = how == Fold::kSum   ? vectorized_if<kHot, &accumulate<Fold::kSum, T>>()
                    : how == Fold::kMax ? vectorized_if<kHot, &accumulate<Fold::kMax, T>>()
                    : how == Fold::kMin ? vectorized_if<kHot, &accumulate<Fold::kMin, T>>()
                                        : &accumulate<Fold::kProduct, T>;
      in_sequence_ = how == Fold::kSum   ? &fold_in_sequence<Fold::kSum, T>
                     : how == Fold::kMax ? &fold_in_sequence<Fold::kMax, T>
                     : how == Fold::kMin ? &fold_in_sequence<Fold::kMin, T>
                                         : &fold_in_sequence<Fold::kProduct, T>;
    });
  }

  // Sets `out` to the fold of at least one row, of at most kFoldLanes columns.
  void columns(const std::byte* in, int64_t rows, int64_t stride, int64_t width,
               std::byte* out) const {
    if (rows <= kFoldRun) {
      if (stride == 1) return in_sequence_(in, rows, out);
      std::copy_n(in, width * bytes_, out);
      if (rows > 1) accumulate_(in + stride * bytes_, rows - 1, stride, width, out);
      return;
    }
    Lanes rest;
    const int64_t half = rows / 2;
    columns(in, half, stride, width, out);
    columns(in + half * stride * bytes_, rows - half, stride, width, rest.bytes);
    accumulate_(rest.bytes, 1, 0, width, out);
  }

  // Sets `out` to the fold of at least one element, by cutting them into rows.
  void row(const std::byte* in, int64_t count, std::byte* out) const {
    constexpr int64_t kFew = 8;
    if (count <= kFoldRun) return in_sequence_(in, count, out);
    Lanes lanes;
    Lanes few;
    if (count >= kFoldLanes) {
      const int64_t tail = count % kFoldLanes;
      columns(in, count / kFoldLanes, kFoldLanes, kFoldLanes, lanes.bytes);
      accumulate_(in + (count - tail) * bytes_, 1, 0, tail, lanes.bytes);
      columns(lanes.bytes, kFoldLanes / kFew, kFew, kFew, few.bytes);
      in = few.bytes;
      count = kFew;
    }
    columns(in, count, 1, 1, out);
  }

  // Folds the middle axis of a dense [outer, size, inner].
  void axis(KernelHost& host, const std::byte* in, int64_t outer, int64_t size, int64_t inner,
            std::byte* out) const {
    const int64_t strips = (inner + kFoldLanes - 1) / kFoldLanes;
    const int64_t cost = size * std::min(inner, kFoldLanes);
    for_ranges(host, outer * strips, cost, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        if (inner == 1) {
          row(in + i * size * bytes_, size, out + i * bytes_);
          continue;
        }
        const int64_t slab = i / strips;
        const int64_t column = i % strips * kFoldLanes;
        columns(in + (slab * size * inner + column) * bytes_, size, inner,
                std::min(kFoldLanes, inner - column), out + (slab * inner + column) * bytes_);
      }
    });
  }

 private:
  struct Lanes {
    alignas(64) std::byte bytes[kFoldLanes * sizeof(double)];
  };

  int64_t bytes_;
  void (*accumulate_)(const void*, int64_t, int64_t, int64_t, void*) = nullptr;
  void (*in_sequence_)(const void*, int64_t, void*) = nullptr;
};

Tensor fold_identity(Fold how, DType dtype) {
  return visit_plain(dtype, [&]<class T>() -> Tensor {
    using Limits = std::numeric_limits<T>;
    if (how == Fold::kSum || how == Fold::kProduct) return static_cast<T>(how == Fold::kProduct);
    if constexpr (Limits::has_infinity) {
      return how == Fold::kMax ? static_cast<T>(-Limits::infinity()) : Limits::infinity();
    } else {
      return how == Fold::kMax ? Limits::min() : Limits::max();
    }
  });
}

// Folds all of a long tensor in parts, so that several workers can share it.
Tensor fold_parts(KernelContext& context, const Folder& folder, const Tensor& x, int64_t length) {
  const int64_t parts = (x.count() + length - 1) / length;
  const size_t bytes = element_bytes(x.dtype());
  Tensor result = context.allocate(x.dtype(), {parts});
  for_ranges(context.host(), parts, length, [&](int64_t first, int64_t last) {
    for (int64_t part = first; part < last; ++part) {
      folder.row(elements(x) + part * length * bytes, std::min(length, x.count() - part * length),
                 writable_elements(result) + part * bytes);
    }
  });
  return result;
}

}  // namespace

Tensor fold(KernelContext& context, Fold how, Tensor x, AxisSet axes) {
  constexpr int64_t kPartLength = int64_t{1} << 17;
  Shape shape = x.shape();
  if (x.count() == 0) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (axes[axis]) shape[axis] = 1;
    }
    return filled(context, fold_identity(how, x.dtype()), shape);
  }
  const Folder folder(how, x.dtype());
  // Each run of neighbouring axes is one pass, from the last to the first.
  int64_t inner = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    int64_t size = 1;
    for (; axis >= 0 && (axes[axis] || shape[axis] == 1); --axis) {
      size *= std::exchange(shape[axis], 1);
    }
    if (size == x.count() && size > kPartLength) {
      x = fold_parts(context, folder, x, kPartLength);
      size = x.count();
    }
    if (size > 1) {
      Tensor result = context.allocate(x.dtype(), shape);
      folder.axis(context.host(), elements(x), result.count() / inner, size, inner,
                  writable_elements(result));
      x = std::move(result);
    }
    if (axis >= 0) inner *= shape[axis];
  }
  return x;
}

Shortcut fold_shortcut(const ShortcutUse& use, Fold how, bool averages) {
  const DType dtype = use.args[0].dtype();
  if (!use.results[0].is_scalar() || use.args[0].is_scalar() || is_narrow(dtype)) return {};
  Shortcut shortcut{.averages = averages};
  if (is_float(dtype)) {
    shortcut.fold = how == Fold::kSum   ? Primitive::kAdd
                    : how == Fold::kMax ? Primitive::kMax
                    : how == Fold::kMin ? Primitive::kMin
                                        : Primitive::kMul;
  }
  visit_plain(dtype, [&]<class T>() {
    shortcut.run = [=, folder = Folder(how, dtype)](ShortCall& call) {
      const TensorBody& x = call.tensor(0);
      if (x.count == 0 || x.count > ShortCall::kMostElements) return false;
      T total{};
      folder.row(static_cast<const std::byte*>(x.data), x.count,
                 reinterpret_cast<std::byte*>(&total));
      if constexpr (std::floating_point<T>) {
        if (averages) total /= static_cast<T>(x.count);
      }
      call.give(word_of(total));
      call.charge(x.count);
      return true;
    };
  });
  return shortcut;
}

}  // namespace sluice
