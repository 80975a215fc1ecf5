// Moves elements of any dtype between tensors.
#pragma once

#include <span>

#include "kernels/shape/walk.h"

namespace sluice {

// Where the elements of a box lie in a tensor.
struct Window {
  Strides strides{};
  int64_t first = 0;
};

// Copies a box of this shape. Both windows must lie within their tensors, and `to` be writable.
void copy_box(KernelHost& host, const Shape& box, const Tensor& from, const Window& source,
              Tensor& to, const Window& target);

// A new tensor of this shape, read through the window.
Tensor copy_window(KernelContext& context, const Tensor& from, const Window& source,
                   const Shape& shape);

// A new tensor in which every element is the scalar `value`.
Tensor filled(KernelContext& context, const Tensor& value, const Shape& shape);
Tensor zeroed(KernelContext& context, DType dtype, const Shape& shape);

// The slices of `data` along the axis that the INT64 `indices` name.
Tensor gather_slices(KernelContext& context, const Tensor& data, const Tensor& indices, int axis);

// Joins one or more tensors of one dtype and rank along an axis that they have, or else along a
// new one. Throws Error unless their other sizes agree.
Tensor concatenate(KernelContext& context, std::span<const Value> parts, int axis, bool new_axis);

}  // namespace sluice
