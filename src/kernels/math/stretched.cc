#include "kernels/math/stretched.h"

#include <algorithm>
#include <cstring>

#include "kernels/math/vectorize.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

template <class T>
void copy_row(const ElementRow& row) {
  if (row.repeated == 0) {
    std::memmove(row.out, row.in[0], row.count * sizeof(T));
    return;
  }
  const T value = *static_cast<const T*>(row.in[0]);
  T* out = static_cast<T*>(row.out);
  const int64_t count = row.count;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = value;
}

// Repeats each of `count` elements `run` times. It writes whole vectors, and so up to 32 bytes past
// the end.
template <class T>
void spread_elements(const std::byte* from, int64_t count, int64_t run, std::byte* to) {
  constexpr int64_t kLanes = 32 / sizeof(T);
  for (int64_t k = 0; k < count; ++k) {
    const T value = reinterpret_cast<const T*>(from)[k];
    T* out = reinterpret_cast<T*>(to) + k * run;
    for (int64_t i = 0; i < run; i += kLanes) {
#pragma omp simd
      for (int64_t lane = 0; lane < kLanes; ++lane) out[i + lane] = value;
    }
  }
}

// Leaves out the last axes along which the tensor is repeated, and multiplies `run` by their sizes.
Walk walk_over_runs(const Shape& own, Shape whole, int64_t& run) {
  const Strides strides = broadcast_strides(own, whole.rank());
  for (int axis = whole.rank() - 1; axis >= 0 && strides[axis] == 0; --axis) {
    run *= std::exchange(whole[axis], 1);
  }
  return {whole, {&strides, 1}};
}

}  // namespace

RowLoop copy_loop(DType dtype) {
  return visit_plain(dtype, []<class T>() -> RowLoop {
    return vectorized_if<std::same_as<T, float>, &copy_row<T>>();
  });
}

StretchedTensor::StretchedTensor(const Tensor& tensor, const Shape& whole, int64_t tile,
                                 std::byte* room)
    : walk_(walk_over_runs(tensor.shape(), whole, run_)),
      data_(sluice::elements(tensor)),
      dtype_(tensor.dtype()),
      bytes_(element_bytes(dtype_)),
      tile_(tile),
      end_(run_),
      room_(room) {
  for (int axis = 0; axis < walk_.rank(); ++axis) end_ *= walk_.size(axis);
  const int outermost = walk_.rank() - 1;
  period_ = walk_.steps(outermost)[0] == 0 ? end_ / walk_.size(outermost) : end_;
  if (tensor.count() == 1) period_ = 1;
}

const std::byte* StretchedTensor::element(int64_t position) const {
  int64_t offset = 0, rest = position / run_;
  for (int axis = 0; rest > 0; rest /= walk_.size(axis++)) {
    offset += rest % walk_.size(axis) * walk_.steps(axis)[0];
  }
  return data_ + offset * bytes_;
}

const std::byte* StretchedTensor::elements(int64_t first, int64_t count) {
  if (period_ > tile_) return gather(first, count, false);
  if (!std::exchange(is_laid_out_, true)) lay_out_periods();
  return room_ + first % period_ * bytes_;
}

// Lays out enough periods that a tile may start anywhere in the first one.
void StretchedTensor::lay_out_periods() {
  gather(0, period_, true);
  const int64_t wanted = std::min(tile_ + period_, end_);
  for (int64_t filled = period_; filled < wanted; filled *= 2) {
    std::memcpy(room_ + filled * bytes_, room_, std::min(filled, wanted - filled) * bytes_);
  }
}

const std::byte* StretchedTensor::gather(int64_t first, int64_t count, bool must_copy) const {
  const int64_t first_run = first / run_, end_run = (first + count + run_ - 1) / run_;
  if (run_ == 1) {
    const std::byte* found = room_;
    walk_.rows(first, first + count, [&](int64_t position, const Walk::Offsets& at, int64_t size) {
      if (size == count && !must_copy) {
        found = data_ + at[0] * bytes_;
      } else {
        std::memcpy(room_ + (position - first) * bytes_, data_ + at[0] * bytes_, size * bytes_);
      }
    });
    return found;
  }
  if (run_ <= tile_ / 4) {
    const auto spread = visit_plain(dtype_, []<class T>() {
      return vectorized_if<std::same_as<T, float>, &spread_elements<T>>();
    });
    walk_.rows(first_run, end_run, [&](int64_t position, const Walk::Offsets& at, int64_t size) {
      spread(data_ + at[0] * bytes_, size, run_, room_ + (position - first_run) * run_ * bytes_);
    });
    return room_ + (first - first_run * run_) * bytes_;
  }
  for (int64_t k = first_run; k < end_run; ++k) {
    const int64_t begin = std::max(first, k * run_), end = std::min(first + count, (k + 1) * run_);
    copy_loop(dtype_)({room_ + (begin - first) * bytes_, {element(begin)}, 1, end - begin});
  }
  return room_;
}

}  // namespace sluice
