// PNG and JPEG. An image is UINT8[height, width, channels]: gray, gray and alpha, RGB, or RGBA.
// Faults are thrown as Error with the cause alone.
#pragma once

#include <cstdint>
#include <string_view>

#include "sluice/tensor.h"

namespace sluice {

bool starts_like_image(std::string_view bytes);

// With the channels that the file has. Damage that a viewer would paint over is an error.
Tensor decode_image(std::string_view bytes);
Tensor decode_png(std::string_view bytes);
Tensor decode_jpeg(std::string_view bytes);

// Refuses more pixels than the limit.
Tensor allocate_image(int64_t height, int64_t width, int64_t channels);

// Alpha is dropped, or added as opaque; gray is the luma of ITU-R BT.601.
Tensor with_channels(const Tensor& image, int64_t channels);

}  // namespace sluice
