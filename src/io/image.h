// PNG, JPEG, WebP, GIF and BMP, told apart by their content. An image is [height, width, channels]:
// gray, gray and alpha, RGB, or RGBA. Faults are thrown as Error with the cause alone.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "sluice/tensor.h"

namespace sluice {

// It needs the first 16 bytes.
bool starts_like_image(std::string_view bytes);

// With the rank and channels of `type`, or else the file's channels. The result is UINT8, or INT32
// for 16-bit samples if `type` has room for them; the caller converts it to the dtype.
// `upright` applies the EXIF orientation. Damage that a viewer would paint over is an error.
Tensor decode_image(std::string_view bytes, const std::optional<Type>& type = {},
                    bool upright = false);

struct ImageBox {
  friend bool operator==(const ImageBox&, const ImageBox&) = default;

  int64_t top, left, height, width;
};

// Some of an image's pixels, and where they lie in it.
struct ImagePart {
  Tensor pixels;
  ImageBox box;
};

namespace image {
class JpegScan;
}

// A file that decode_image() is sure to accept, of which parts can be decoded alone.
class CheckedImage {
 public:
  // Absent if the file is damaged, or of a kind that is only decoded whole. `type` is of UINT8.
  static std::optional<CheckedImage> check(std::string_view bytes, const Type& type, bool upright);

  // Of what decode_image() gives.
  const Shape& shape() const { return shape_; }
  // The same pixels as it gives, for a box that holds `box`. That is not empty, and within shape().
  ImagePart decode(const ImageBox& box) const;

 private:
  std::shared_ptr<const image::JpegScan> scan_;
  Shape shape_;
  int orientation_ = 1;
};

}  // namespace sluice
