// Allocating pixels, and changing their channels.
#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "io/image/decoders.h"
#include "tensor/body.h"

namespace sluice::image {
namespace {

template <class T>
void convert_channels(const Tensor& pixels, T opaque, Tensor& result) {
  const int64_t had = pixels.shape()[2], channels = result.shape()[2];
  const T* from = elements<T>(pixels);
  T* to = writable_elements<T>(result);
  for (int64_t left = pixels.count() / had; left > 0; --left, from += had, to += channels) {
    if (channels >= 3) {
      for (int c = 0; c < 3; ++c) to[c] = from[had >= 3 ? c : 0];
    } else {
      to[0] = had >= 3 ? (299 * from[0] + 587 * from[1] + 114 * from[2] + 500) / 1000 : from[0];
    }
    if (channels % 2 == 0) to[channels - 1] = had % 2 == 0 ? from[had - 1] : opaque;
  }
}

}  // namespace

void check_size(int64_t height, int64_t width) {
  if (height < 1 || width < 1) fail("an image cannot be {} by {} pixels", width, height);
  if (height > limits::kImagePixels / width) {
    fail("{} by {} pixels are more than the limit of {}", width, height, limits::kImagePixels);
  }
}

Tensor allocate(int64_t height, int64_t width, int64_t channels, DType dtype) {
  check_size(height, width);
  return uninitialized(dtype, {height, width, channels});
}

Tensor with_channels(const Tensor& pixels, int64_t channels) {
  if (pixels.shape()[2] == channels) return pixels;
  if (channels < 1 || channels > 4) fail("an image has 1 to 4 channels, not {}", channels);
  Tensor result = allocate(pixels.shape()[0], pixels.shape()[1], channels, pixels.dtype());
  if (pixels.dtype() == DType::kUint8) {
    convert_channels<uint8_t>(pixels, UINT8_MAX, result);
  } else {
    convert_channels<int32_t>(pixels, UINT16_MAX, result);
  }
  return result;
}

Tensor look_up(const Tensor& indices, const Palette& palette, int64_t channels) {
  Tensor result = allocate(indices.shape()[0], indices.shape()[1], channels);
  auto* to = writable_elements<uint8_t>(result);
  for (const uint8_t index : indices.values<uint8_t>()) {
    to = std::copy_n(palette[index].begin(), channels, to);
  }
  return result;
}

}  // namespace sluice::image
