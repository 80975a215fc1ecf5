// The steps around a convolution, on the calling thread: changes of layout, and fused pooling.
#pragma once

#include <algorithm>

#include "kernels/nn/common.h"
#include "kernels/nn/conv_method.h"
#include "kernels/nn/product_loops.h"
#include "kernels/shape/copy.h"

namespace sluice::dense {

// Images in a tensor, and their channels-last copy, in which they lie `top` rows down and `left`
// columns across. What does not fit in the copy is left out, as are the first rows or
// columns if `top` or `left` is negative.
struct Staging {
  // Whether the copy would be the same as the original.
  bool is_needless() const {
    const bool has_one_pixel = given.height == 1 && given.width == 1;
    return (given.channels_last || given.channels == 1 || has_one_pixel) && top == 0 && left == 0 &&
           given.height == staged.height && given.width == staged.width;
  }

  // Copies `staged.count` images in either direction, and touches nothing outside the overlap.
  template <bool kInward, class T>
  void copy(const T* from, T* to) const {
    const int64_t rows = std::min(given.height, staged.height - top), channels = given.channels;
    const int64_t skipped = std::max<int64_t>(-left, 0);
    const int64_t columns = std::min(given.width, staged.width - left) - skipped;
    const int64_t plane = given.height * given.width;
    if (columns <= 0) return;
    // Whole rows that follow each other in both are copied as one.
    const int64_t first = std::max<int64_t>(-top, 0);
    const bool joins = columns == given.width && columns == staged.width && rows > first;
    const int64_t step = joins ? rows - first : 1;
    for (int64_t image = 0; image < staged.count; ++image) {
      for (int64_t y = first; y < rows; y += step) {
        const int64_t inner =
            image * staged.image_size() + ((y + top) * staged.width + left + skipped) * channels;
        if (given.channels_last || channels == 1) {
          const int64_t outer = (image * plane + y * given.width + skipped) * channels;
          std::copy_n(from + (kInward ? outer : inner), step * columns * channels,
                      to + (kInward ? inner : outer));
          continue;
        }
        const int64_t outer = image * plane * channels + y * given.width + skipped;
        if constexpr (std::same_as<T, float>) {
          if (channels >= 8) {
            const Packing turn =
                kInward
                    ? Packing{from + outer, plane, channels, step * columns, to + inner, channels}
                    : Packing{from + inner, channels, step * columns, channels, to + outer, plane};
            product_loops(false).transpose(&turn);
            continue;
          }
        }
        for_each_element(step * columns, channels, [=](int64_t x, int64_t c) {
          const int64_t in_copy = inner + x * channels + c, in_tensor = outer + c * plane + x;
          to[kInward ? in_copy : in_tensor] = from[kInward ? in_tensor : in_copy];
        });
      }
    }
  }

  // Calls visit(column, channel), with the longer of the two in the inner loop.
  template <class Visit>
  static void for_each_element(int64_t columns, int64_t channels, const Visit& visit) {
    if (columns > channels) {
      for (int64_t c = 0; c < channels; ++c) {
#pragma GCC unroll 4
        for (int64_t x = 0; x < columns; ++x) visit(x, c);
      }
      return;
    }
    for (int64_t x = 0; x < columns; ++x) {
#pragma GCC unroll 4
      for (int64_t c = 0; c < channels; ++c) visit(x, c);
    }
  }

  Images given;
  Images staged;
  int64_t top = 0;
  int64_t left = 0;
};

// Converts a whole tensor of images to channels-last or channels-first.
inline Tensor in_layout(KernelContext& c, const Tensor& x, Images images, bool channels_last) {
  if (std::exchange(images.channels_last, channels_last) == channels_last) return x;
  const Strides s = dense_strides(x.shape());
  if (x.dtype() != DType::kFloat32 || images.count < 2 || images.channels < 8) {
    const Strides from =
        channels_last ? Strides{s[0], s[2], s[3], s[1]} : Strides{s[0], s[3], s[1], s[2]};
    return copy_window(c, x, {from}, images.shape());
  }
  Tensor turned = c.allocate(x.dtype(), images.shape());
  const float* const from = elements<float>(x);
  float* const to = writable_elements<float>(turned);
  run_ranges(c.host(), images.count, static_cast<double>(s[0]), [&](int64_t begin, int64_t end) {
    Staging some{images, images};
    some.given.channels_last = false;
    some.staged.count = end - begin;
    const int64_t first = begin * s[0];
    channels_last ? some.copy<true>(from + first, to + first)
                  : some.copy<false>(from + first, to + first);
  });
  return turned;
}

// Calls square(offset in y, offset in the pooled result) for each 2 x 2 square of y.
template <class Square>
void for_each_square(const Images& y, const Square& square) {
  int64_t pooled = 0;
  for (int64_t image = 0; image < y.count; ++image) {
    for (int64_t row = 0; row + 2 <= y.height; row += 2) {
      for (int64_t column = 0; column + 2 <= y.width; column += 2, pooled += y.channels) {
        square(((image * y.height + row) * y.width + column) * y.channels, pooled);
      }
    }
  }
}

// The bias and the ReLU keep the order of values, so they can follow the maximum, on a quarter of
// the elements. NaN counts as the largest.
template <class T>
void pool_squares(const Images& shape, const T* y, const T* bias, bool relu, T* pooled,
                  int32_t* corners) {
  const T floor = relu ? 0 : std::numeric_limits<T>::quiet_NaN();  // `x <= NaN` is always false.
  with_vectors<T>([=] {
    const int64_t right = shape.channels, below = shape.width * shape.channels;
    for_each_square(shape, [&](int64_t from, int64_t to) {
#pragma omp simd
      for (int64_t c = 0; c < right; ++c) {
        const T* square = y + from + c;
        const T a = square[0], b = square[right], d = square[below], e = square[below + right];
        const T upper = choose(exceeds(b, a), b, a), lower = choose(exceeds(e, d), e, d);
        const T best = choose(exceeds(lower, upper), lower, upper) + bias[c];
        const auto corner =
            choose<int32_t>(exceeds(lower, upper), 2 + exceeds(e, d), exceeds(b, a));
        pooled[to + c] = choose<T>(best <= floor, 0, best);
        // As in relu_grad, a NaN takes no gradient.
        corners[to + c] = choose(relu & !(best > 0), kNoCorner, corner);
      }
    });
  });
}

// Writes every square of the gradient of y, but not an odd last row or column.
template <class T>
void unpool_squares(const Images& shape, const T* grad, const int32_t* corners, T* dy) {
  with_vectors<T>([=] {
    const int64_t right = shape.channels, below = shape.width * shape.channels;
    for_each_square(shape, [&](int64_t to, int64_t from) {
#pragma omp simd
      for (int64_t c = 0; c < right; ++c) {
        const T g = grad[from + c];
        const int32_t corner = corners[from + c];
        T* square = dy + to + c;
        square[0] = choose<T>(corner == 0, g, 0);
        square[right] = choose<T>(corner == 1, g, 0);
        square[below] = choose<T>(corner == 2, g, 0);
        square[below + right] = choose<T>(corner == 3, g, 0);
      }
    });
  });
}

// Corners are stored as bytes, but worked on in lanes as wide as the floats beside them.
inline void store_corners(const int32_t* corners, int64_t count, uint8_t* bytes) {
  with_vectors<float>([=] {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) bytes[i] = static_cast<uint8_t>(corners[i]);
  });
}

// Also copies the gradient, with zeros where no corner takes it. `masked` may be `grad`.
template <class T>
void load_corners(const uint8_t* bytes, const T* grad, int64_t count, int32_t* corners, T* masked) {
  with_vectors<T>([=] {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const int32_t corner = bytes[i];
      const T g = grad[i];
      corners[i] = choose(corner < kNoCorner, corner, kNoCorner);
      masked[i] = choose<T>(corner < kNoCorner, g, 0);
    }
  });
}

}  // namespace sluice::dense
