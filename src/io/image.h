// PNG, JPEG, WebP, GIF and BMP, told apart by their content. An image is [height, width, channels]:
// gray, gray and alpha, RGB, or RGBA. Failures throw Error with only the cause.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "sluice/tensor.h"

namespace sluice {

// Needs the file's first 16 bytes.
bool starts_like_image(std::string_view bytes);

// Decodes to the rank and channels of `type`, or else the file's channels. The result is UINT8, or
// INT32 for 16-bit samples if `type` has room for them; the caller converts it to the dtype.
// `upright` applies the EXIF orientation. Damage that a viewer would hide is an error.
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

// A file that decode_image() is sure to accept, and that can be decoded one region at a time.
class CheckedImage {
 public:
  // Returns nothing if the file is damaged or can only be decoded whole. `type` must be UINT8.
  static std::optional<CheckedImage> check(std::string_view bytes, const Type& type, bool upright);

  // The shape that decode_image() would give.
  const Shape& shape() const { return shape_; }
  // Decodes a region that contains `box`, with the same pixels as decode_image(). `box` must be
  // non-empty and within shape().
  ImagePart decode(const ImageBox& box) const;

 private:
  std::shared_ptr<const image::JpegScan> scan_;
  Shape shape_;
  int orientation_ = 1;
};

}  // namespace sluice
