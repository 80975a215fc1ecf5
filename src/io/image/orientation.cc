#include <libexif/exif-data.h>

#include <cstring>
#include <memory>
#include <new>

#include "io/image/decoders.h"
#include "tensor/body.h"

namespace sluice::image {
namespace {

// 1 to 8, where 1 is upright.
int orientation_in(std::string_view exif) {
  const std::string marked = std::string(exif.starts_with(kExifMark) ? "" : kExifMark).append(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(marked.data()),
                      marked.size());
  // The second directory has the thumbnail's own.
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

}  // namespace

Tensor turned_upright(const Tensor& pixels, std::string_view exif) {
  // Whether the stored rows, and the stored columns, are taken from last to first.
  constexpr bool kRowsReversed[] = {false, false, true, true, false, true, true, false};
  constexpr bool kColumnsReversed[] = {false, true, true, false, false, false, true, true};
  const int orientation = exif.empty() ? 1 : orientation_in(exif);
  if (orientation == 1) return pixels;

  int64_t height = pixels.shape()[0], width = pixels.shape()[1];
  const int64_t pixel_bytes = static_cast<int64_t>(byte_count(pixels)) / height / width;
  int64_t first = 0, down = width, across = 1;
  if (kRowsReversed[orientation - 1]) {
    first += (height - 1) * width;
    down = -down;
  }
  if (kColumnsReversed[orientation - 1]) {
    first += width - 1;
    across = -across;
  }
  if (orientation >= 5) {
    std::swap(height, width);
    std::swap(down, across);
  }
  Tensor result = allocate(height, width, pixels.shape()[2], pixels.dtype());
  const std::byte* from = elements(pixels);
  std::byte* to = writable_elements(result);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, to += pixel_bytes) {
      std::memcpy(to, from + (first + y * down + x * across) * pixel_bytes, pixel_bytes);
    }
  }
  return result;
}

}  // namespace sluice::image
