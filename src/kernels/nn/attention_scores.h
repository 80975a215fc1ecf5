// The operands of one call of an attention kernel, and the probabilities that follow from them.
#pragma once

#include "kernels/nn/attention.h"
#include "kernels/nn/product.h"
#include "kernels/nn/scratch.h"
#include "kernels/shape/axes.h"

namespace sluice::dense {

// A tensor as a stack of matrices, with its axes in some order.
class MatrixStack {
 public:
  MatrixStack() = default;
  MatrixStack(const Shape& stored, std::span<const int64_t> order);
  // Keeps the stored axis order, and adds leading axes of size 1 up to `rank`.
  MatrixStack(const Shape& stored, int rank);

  const Shape& shape() const { return shape_; }
  int64_t rows() const { return shape_[shape_.rank() - 2]; }
  int64_t columns() const { return shape_[shape_.rank() - 1]; }
  bool broadcasts_to(const Shape& whole) const;

  // The matrix at index `place` once the stack is broadcast to `whole`.
  template <class T>
  Matrix<T> matrix(const T* data, const Shape& whole, int64_t place) const {
    return {data + offset(whole, place), stride_, transposed_};
  }
  int64_t offset(const Shape& whole, int64_t place) const;

 private:
  Shape shape_;
  Strides strides_{};
  int64_t stride_ = 0;
  bool transposed_ = false;
};

class AttentionScores {
 public:
  AttentionScores(const AttentionForm& form, const KernelContext& context);

  // Whether the shapes are supported. If not, no other member may be used.
  bool fit() const { return fit_; }
  const Shape& shape() const { return shape_; }
  int64_t heads() const { return sub_shape(shape_, 0, shape_.rank() - 2).count(); }
  int64_t queries() const { return q.rows(); }
  int64_t keys() const { return k.columns(); }
  // The first argument after those of the edits.
  int next_arg() const { return next_arg_; }
  float scale() const { return scale_; }

  // Some rows of one head. Their probabilities are 0 for all keys from `reach` on.
  struct Rows {
    int64_t head;
    int64_t first;
    int64_t count;
    int64_t reach;
  };
  Rows rows(int64_t head, int64_t first, int64_t count) const;
  // Turns the products of q and k into probabilities, in place.
  void to_probabilities(const Rows& rows, float* scores, int64_t stride) const;
  // Turns the gradient of the probabilities into the gradient of the products, in place.
  void to_gradient(const Rows& rows, const float* probabilities, float* gradient,
                   int64_t stride) const;

  MatrixStack q, k;

 private:
  template <class T>
  struct Mask {
    // With a stride of 0 if all rows are alike, and null data if there is no mask.
    Matrix<T> of(const Shape& whole, int64_t head, int64_t first) const;

    const T* data = nullptr;
    MatrixStack stack;
  };

  template <class T>
  Mask<T> next_mask(const KernelContext& context);

  Shape shape_;
  bool fit_ = false;
  int next_arg_ = 2;
  float scale_ = 1;
  bool clears_nan_;
  Mask<float> addend_;
  Mask<uint8_t> condition_;
  AttentionForm::Filling filling_{};
};

}  // namespace sluice::dense
