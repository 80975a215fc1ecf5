#include "kernels/nn/attention_scores.h"

#include <algorithm>
#include <limits>

#include "kernels/nn/common.h"
#include "kernels/nn/softmax_rows.h"

namespace sluice::dense {

MatrixStack::MatrixStack(const Shape& stored, std::span<const int64_t> order) {
  const Strides strides = dense_strides(stored);
  const int rank = stored.rank();
  for (int axis = 0; axis < rank; ++axis) {
    shape_.push_back(stored[static_cast<int>(order[axis])]);
    strides_[axis] = strides[order[axis]];
  }
  transposed_ = order.back() != rank - 1;
  stride_ = strides_[transposed_ ? rank - 1 : rank - 2];
}

MatrixStack::MatrixStack(const Shape& stored, int rank) {
  for (int axis = stored.rank() - rank; axis < stored.rank(); ++axis) {
    shape_.push_back(axis < 0 ? 1 : stored[axis]);
  }
  strides_ = dense_strides(shape_);
  stride_ = rows() == 1 ? 0 : columns();
}

bool MatrixStack::broadcasts_to(const Shape& whole) const {
  for (int axis = 0; axis < whole.rank() - 2; ++axis) {
    if (shape_[axis] != 1 && shape_[axis] != whole[axis]) return false;
  }
  return true;
}

int64_t MatrixStack::offset(const Shape& whole, int64_t place) const {
  int64_t offset = 0;
  for (int axis = whole.rank() - 3; axis >= 0; place /= whole[axis--]) {
    if (shape_[axis] != 1) offset += place % whole[axis] * strides_[axis];
  }
  return offset;
}

template <class T>
Matrix<T> AttentionScores::Mask<T>::of(const Shape& whole, int64_t head, int64_t first) const {
  return data == nullptr ? Matrix<T>{} : stack.matrix(data, whole, head).from(first, 0);
}

template <class T>
AttentionScores::Mask<T> AttentionScores::next_mask(const KernelContext& context) {
  const Tensor& tensor = context.arg(next_arg_++);
  const MatrixStack stack(tensor.shape(), shape_.rank());
  fit_ = fit_ && stack.broadcasts_to(shape_) && stack.columns() == keys() &&
         (stack.rows() == 1 || stack.rows() == queries());
  return {reinterpret_cast<const T*>(elements(tensor)), stack};
}

AttentionScores::AttentionScores(const AttentionForm& form, const KernelContext& context)
    : q(context.arg(0).shape(), form.orders[AttentionForm::kQ]),
      k(context.arg(1).shape(), form.orders[AttentionForm::kK]),
      shape_(q.shape()),
      clears_nan_(form.clears_nan) {
  shape_[shape_.rank() - 1] = keys();
  fit_ = q.columns() == k.rows() && k.broadcasts_to(shape_) && context.arg(0).count() > 0 &&
         context.arg(1).count() > 0;
  if (form.scaling != AttentionForm::Scaling::kNone) {
    scale_ = context.arg(next_arg_++).item<float>();
    if (form.scaling == AttentionForm::Scaling::kDivides) scale_ = 1 / scale_;
  }
  if (form.adds) addend_ = next_mask<float>(context);
  if (form.filling) {
    condition_ = next_mask<uint8_t>(context);
    filling_ = *form.filling;
  }
}

AttentionScores::Rows AttentionScores::rows(int64_t head, int64_t first, int64_t count) const {
  constexpr float kLeast = -std::numeric_limits<float>::infinity();
  constexpr int64_t kStep = 16;
  const Matrix<float> addend = addend_.of(shape_, head, first);
  const Matrix<uint8_t> condition = condition_.of(shape_, head, first);
  const auto is_masked = [&](int64_t row, int64_t begin, int64_t end) {
    int open = 0;
    if (condition.data != nullptr) {
      if (filling_.value != kLeast) return false;
      const uint8_t *flags = condition.at(row, 0), filled = filling_.where ? 1 : 0;
#pragma omp simd reduction(| : open)
      for (int64_t i = begin; i < end; ++i) open |= flags[i] ^ filled;
    } else {
      if (addend.data == nullptr) return false;
      const float* terms = addend.at(row, 0);
#pragma omp simd reduction(| : open)
      for (int64_t i = begin; i < end; ++i) open |= terms[i] != kLeast ? 1 : 0;
    }
    return open == 0;
  };
  // Under a causal mask the last row reaches furthest, and one look at each other row is enough.
  int64_t reach = std::min(kStep, keys());
  for (int64_t row = count; row-- > 0 && reach < keys();) {
    if (is_masked(row, reach, keys())) continue;
    for (reach = keys(); is_masked(row, (reach - 1) / kStep * kStep, reach);) {
      reach = (reach - 1) / kStep * kStep;
    }
  }
  return {head, first, count, reach};
}

void AttentionScores::to_probabilities(const Rows& rows, float* scores, int64_t stride) const {
  const Matrix<float> addend = addend_.of(shape_, rows.head, rows.first);
  const Matrix<uint8_t> condition = condition_.of(shape_, rows.head, rows.first);
  with_lanes<float>([=, scale = scale_, filling = filling_, clears_nan = clears_nan_]<class L>() {
    for (int64_t row = 0; row < rows.count; ++row) {
      float* own = scores + row * stride;
      for_vectors<L>(rows.reach, [&](int64_t i, int64_t count) {
        typename L::Vector v, term{};
        L::load(v, own + i, count);
        if (addend.data != nullptr) L::load(term, addend.at(row, i), count);
        v = v * scale + term;
        if (condition.data != nullptr)
          L::replace_where(v, condition.at(row, i), count, filling.where, filling.value);
        L::store(own + i, v, count);
      });
      softmax_row<L>(own, rows.reach, false, own);
      // One NaN makes the sum NaN, and so the whole row; checking the first element is enough.
      if (clears_nan && std::isnan(own[0])) std::fill_n(own, rows.reach, 0.F);
    }
  });
}

void AttentionScores::to_gradient(const Rows& rows, const float* probabilities, float* gradient,
                                  int64_t stride) const {
  const Matrix<uint8_t> condition = condition_.of(shape_, rows.head, rows.first);
  with_lanes<float>([=, scale = scale_, filling = filling_]<class L>() {
    for (int64_t row = 0; row < rows.count; ++row) {
      float* own = gradient + row * stride;
      softmax_gradient_row<L>(own, probabilities + row * stride, rows.reach, scale, own);
      if (condition.data == nullptr) continue;
      for_vectors<L>(rows.reach, [&](int64_t i, int64_t count) {
        typename L::Vector v;
        L::load(v, own + i, count);
        L::replace_where(v, condition.at(row, i), count, filling.where, 0);
        L::store(own + i, v, count);
      });
    }
  });
}

}  // namespace sluice::dense
