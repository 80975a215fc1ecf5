#include "io/image.h"

#include "base/fail.h"
#include "base/limits.h"
#include "tensor/body.h"

namespace sluice {
namespace {

constexpr std::string_view kPngMagic = "\x89PNG";
constexpr std::string_view kJpegMagic = "\xFF\xD8\xFF";

}  // namespace

bool starts_like_image(std::string_view bytes) {
  return bytes.starts_with(kPngMagic) || bytes.starts_with(kJpegMagic);
}

Tensor decode_image(std::string_view bytes) {
  if (bytes.empty()) fail("the image is empty");
  if (!starts_like_image(bytes)) fail("not a PNG or JPEG image");
  return bytes.starts_with(kPngMagic) ? decode_png(bytes) : decode_jpeg(bytes);
}

Tensor allocate_image(int64_t height, int64_t width, int64_t channels) {
  if (height * width > limits::kImagePixels) {
    fail("{} by {} pixels are more than the limit of {}", width, height, limits::kImagePixels);
  }
  return uninitialized(DType::kUint8, {height, width, channels});
}

Tensor with_channels(const Tensor& image, int64_t channels) {
  const int64_t had = image.shape()[2];
  if (had == channels) return image;
  if (channels < 1 || channels > 4) fail("an image has 1 to 4 channels, not {}", channels);
  Tensor result = allocate_image(image.shape()[0], image.shape()[1], channels);
  const auto* from = elements<uint8_t>(image);
  auto* to = writable_elements<uint8_t>(result);
  for (int64_t left = image.count() / had; left > 0; --left, from += had, to += channels) {
    if (channels >= 3) {
      for (int c = 0; c < 3; ++c) to[c] = from[had >= 3 ? c : 0];
    } else {
      to[0] = had >= 3 ? (299 * from[0] + 587 * from[1] + 114 * from[2] + 500) / 1000 : from[0];
    }
    if (channels % 2 == 0) to[channels - 1] = had % 2 == 0 ? from[had - 1] : UINT8_MAX;
  }
  return result;
}

}  // namespace sluice
