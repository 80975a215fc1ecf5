#include <libexif/exif-data.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>

#include "io/image/decoders.h"
#include "tensor/body.h"

namespace sluice::image {
namespace {

// For each orientation: whether the stored rows, and the stored columns, are taken last to first.
constexpr bool kRowsReversed[] = {false, false, true, true, false, true, true, false};
constexpr bool kColumnsReversed[] = {false, true, true, false, false, false, true, true};

bool shows_rows_as_columns(int orientation) { return orientation >= 5; }

ImageBox mirrored(ImageBox box, int64_t height, int64_t width, int orientation) {
  if (kRowsReversed[orientation - 1]) box.top = height - box.top - box.height;
  if (kColumnsReversed[orientation - 1]) box.left = width - box.left - box.width;
  return box;
}

ImageBox with_axes_as_shown(const ImageBox& box, int orientation) {
  return shows_rows_as_columns(orientation) ? ImageBox{box.left, box.top, box.width, box.height}
                                            : box;
}

// Fills `result` with pixels that lie `down` and `across` pixels apart. It goes in strips, so that
// the stored rows that a 90-degree rotation reads stay in the cache.
void gather_pixels(const std::byte* first, int64_t down, int64_t across, auto pixel_bytes,
                   Tensor& result) {
  constexpr int64_t kStrip = 64;
  const int64_t height = result.shape()[0], width = result.shape()[1];
  const int64_t strip = std::abs(across) == 1 ? width : kStrip;
  std::byte* to = writable_elements(result);
  for (int64_t left = 0; left < width; left += strip) {
    const int64_t right = std::min(left + strip, width);
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = left; x < right; ++x) {
        std::memcpy(to + (y * width + x) * pixel_bytes,
                    first + (y * down + x * across) * pixel_bytes, pixel_bytes);
      }
    }
  }
}

}  // namespace

int orientation_in(std::string_view exif) {
  if (exif.empty()) return 1;
  const std::string marked = std::string(exif.starts_with(kExifMark) ? "" : kExifMark).append(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(marked.data()),
                      marked.size());
  // Reads the first directory; the second has the thumbnail's orientation.
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Tensor turned_upright(const Tensor& pixels, int orientation) {
  if (orientation == 1) return pixels;
  int64_t height = pixels.shape()[0], width = pixels.shape()[1];
  const int64_t pixel_bytes = static_cast<int64_t>(byte_count(pixels)) / height / width;
  const ImageBox corner = mirrored({0, 0, 1, 1}, height, width, orientation);
  const std::byte* first = elements(pixels) + (corner.top * width + corner.left) * pixel_bytes;
  int64_t down = kRowsReversed[orientation - 1] ? -width : width;
  int64_t across = kColumnsReversed[orientation - 1] ? -1 : 1;
  if (shows_rows_as_columns(orientation)) {
    std::swap(height, width);
    std::swap(down, across);
  }
  Tensor result = allocate(height, width, pixels.shape()[2], pixels.dtype());
  if (pixel_bytes == 3) {
    gather_pixels(first, down, across, std::integral_constant<int64_t, 3>(), result);
  } else {
    gather_pixels(first, down, across, pixel_bytes, result);
  }
  return result;
}

ImageBox upright_box(const ImageBox& stored, int64_t height, int64_t width, int orientation) {
  return with_axes_as_shown(mirrored(stored, height, width, orientation), orientation);
}

ImageBox stored_box(const ImageBox& upright, int64_t height, int64_t width, int orientation) {
  return mirrored(with_axes_as_shown(upright, orientation), height, width, orientation);
}

}  // namespace sluice::image
