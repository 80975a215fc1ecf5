// What the kernels on images share.
#pragma once

#include "base/fail.h"
#include "io/image.h"
#include "tensor/dtype.h"

namespace sluice {

// The sizes of [height, width], [height, width, channels], or a batch of the latter.
struct ImageSizes {
  explicit ImageSizes(const Shape& shape) : shape(shape), axis(shape.rank() == 4 ? 1 : 0) {
    if (shape.rank() < 2 || shape.rank() > 4) {
      fail("an image is [height, width], [height, width, channels] or a batch of those, not {}",
           to_string(shape));
    }
  }

  int64_t images() const { return axis == 1 ? shape[0] : 1; }
  int64_t height() const { return shape[axis]; }
  int64_t width() const { return shape[axis + 1]; }
  int64_t channels() const { return shape.rank() > 2 ? shape[axis + 2] : 1; }
  ImageBox whole() const { return {0, 0, height(), width()}; }
  Shape with(int64_t height, int64_t width) const {
    Shape result = shape;
    result[axis] = height;
    result[axis + 1] = width;
    return result;
  }

  Shape shape;
  int axis;
};

// For kernels that do arithmetic on pixels.
inline void check_pixel_dtype(DType dtype) {
  if (dtype != DType::kUint8 && computed_as(dtype) != DType::kFloat32) {
    fail("the image must be UINT8, or floats of 16 or 32 bits, not {}", to_string(dtype));
  }
}

}  // namespace sluice
