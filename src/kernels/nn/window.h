// The geometry of a window that slides over images, as ONNX describes it for convolution and
// pooling. Sizes may be unknown, so that one rule serves `infer` and `compute`.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "kernels/kernel.h"

namespace sluice::dense {

// The sizes of a batch of images, and the order of its axes.
struct Images {
  static Images of(const Shape& shape, bool channels_last);
  Shape shape() const;
  int64_t image_size() const { return channels * height * width; }

  int64_t count;
  int64_t channels;
  int64_t height;
  int64_t width;
  bool channels_last;
};

// Whether a layout attribute is "NHWC" rather than "NCHW".
bool is_channels_last(const CheckedAttributes& attrs, std::string_view name = "layout");
AttributeSpec layout_attribute();

// The window along the height or the width.
struct Slide {
  // How far its taps reach, from the first to the last.
  int64_t extent() const { return (taps - 1) * dilation + 1; }

  int64_t taps;
  int64_t stride;
  int64_t dilation;
  int64_t pad_before;
  int64_t pad_after;
  int64_t outputs;
};

// auto_pad, dilations, kernel_shape, pads, strides and layout.
std::vector<AttributeSpec> window_attributes();

// How windows are counted at the far edge.
struct EdgeRule {
  bool ceil_mode = false;
  // Paddle's count: the division rounds towards zero, so a window may exceed the image by less than
  // a stride, and rounding up may add a window that starts beyond the image.
  bool overhang = false;
  // ONNX Runtime's SAME padding, which is negative where the windows do not reach the far edge.
  bool negative_pads = false;
};

// Down, then across. Throws unless the window fits at least once.
std::array<Slide, 2> slide_window(const CheckedAttributes& attrs, const Images& images,
                                  std::array<int64_t, 2> taps, EdgeRule edge = {});

// For a transposed convolution, which also has output_padding and output_shape. The padding is what
// is taken off the result, and may be negative.
std::array<Slide, 2> spread_window(const CheckedAttributes& attrs, const Images& images,
                                   std::array<int64_t, 2> taps);

// The attribute output_shape along one axis, or 0 if there is none.
int64_t output_size(const CheckedAttributes& attrs, size_t axis);

// Whether a max_pool with these attributes has the 2 x 2 windows that conv_max_pool supports.
bool pools_squares(const CheckedAttributes& attrs);

}  // namespace sluice::dense
