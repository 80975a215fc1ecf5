// One decoder for each format, and what they share.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "io/image.h"

namespace sluice::image {

enum class Samples {
  kBytes,   // A picture, with every depth scaled to 8 bits.
  kDeep,    // Like kBytes, but 16-bit samples keep their values, as INT32.
  kLabels,  // Like kDeep, but samples under 8 bits and palette indices also stay as they are.
};

struct Request {
  Samples samples;
  bool wants_exif;
};

struct Decoded {
  Tensor pixels;     // With the channels that the file has.
  std::string exif;  // Empty if there is none.
};

Decoded decode_png(std::string_view bytes, Request request);
Decoded decode_jpeg(std::string_view bytes, Request request);
Decoded decode_webp(std::string_view bytes, Request request);
Decoded decode_gif(std::string_view bytes, Request request);
Decoded decode_bmp(std::string_view bytes, Request request);

// Refuses an empty image, or more pixels than the limit. Call it before a library allocates rows.
void check_size(int64_t height, int64_t width);
// Calls check_size() first.
Tensor allocate(int64_t height, int64_t width, int64_t channels, DType dtype = DType::kUint8);

// Alpha is dropped, or added as opaque; gray is the luma of ITU-R BT.601.
Tensor with_channels(const Tensor& pixels, int64_t channels);

// RGBA for every index that a byte can hold.
using Palette = std::array<std::array<uint8_t, 4>, 256>;
// Replaces each index by the first `channels` components of its palette colour.
Tensor look_up(const Tensor& indices, const Palette& palette, int64_t channels);

// What precedes EXIF data in a JPEG, and in some files of the other formats.
inline constexpr std::string_view kExifMark{"Exif\0\0", 6};
// From 1 to 8. It is 1, which is upright, if the data has no readable orientation.
int orientation_in(std::string_view exif);
// The pixels as a viewer shows them.
Tensor turned_upright(const Tensor& pixels, int orientation);
// Map a box from stored to upright coordinates, and back. The sizes are the stored image's.
ImageBox upright_box(const ImageBox& stored, int64_t height, int64_t width, int orientation);
ImageBox stored_box(const ImageBox& upright, int64_t height, int64_t width, int orientation);

}  // namespace sluice::image
