// PNG, JPEG, WebP, GIF and BMP, told apart by their content. An image is [height, width, channels]:
// gray, gray and alpha, RGB, or RGBA. Faults are thrown as Error with the cause alone.
#pragma once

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

}  // namespace sluice
