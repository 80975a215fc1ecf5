// Small image files, made by the formats' own libraries.
#pragma once

// clang-format off
#include <cstdio>
#include <jpeglib.h>
// clang-format on
#include <png.h>

#include <cstdlib>
#include <string>
#include <vector>

namespace sluice {

// `format` is one of PNG_FORMAT_*. With a palette, its entries are RGB.
inline std::string png_bytes(uint32_t height, uint32_t width, uint32_t format, const void* pixels,
                             const std::vector<uint8_t>& palette = {}) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = width,
                  .height = height,
                  .format = format,
                  .colormap_entries = static_cast<uint32_t>(palette.size() / 3)};
  std::string bytes(PNG_IMAGE_PNG_SIZE_MAX(image), '\0');
  size_t size = bytes.size();
  png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels, 0, palette.data());
  return bytes.substr(0, size);
}

// Every pixel is `pixel`, whose length picks gray, RGB or CMYK.
inline std::string jpeg_bytes(int height, int width, const std::vector<uint8_t>& pixel,
                              bool progressive = false, int restart_interval = 0) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  unsigned char* memory = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &memory, &size);
  jpeg.image_height = height;
  jpeg.image_width = width;
  jpeg.input_components = static_cast<int>(pixel.size());
  jpeg.in_color_space = pixel.size() == 1 ? JCS_GRAYSCALE : pixel.size() == 3 ? JCS_RGB : JCS_CMYK;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  if (progressive) jpeg_simple_progression(&jpeg);
  jpeg.restart_interval = restart_interval;
  jpeg_start_compress(&jpeg, TRUE);
  std::vector<uint8_t> row;
  for (int x = 0; x < width; ++x) row.insert(row.end(), pixel.begin(), pixel.end());
  for (JSAMPROW start = row.data(); height > 0; --height) jpeg_write_scanlines(&jpeg, &start, 1);
  jpeg_finish_compress(&jpeg);
  std::string bytes(memory, memory + size);
  jpeg_destroy_compress(&jpeg);
  std::free(memory);
  return bytes;
}

inline std::string little_endian(int64_t number, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(number >> 8 * i);
  return text;
}

// EXIF data that holds only an orientation.
inline std::string exif_bytes(int orientation, bool big_endian = false) {
  const auto number = [&](int value, int bytes) {
    const std::string text = little_endian(value, bytes);
    return big_endian ? std::string(text.rbegin(), text.rend()) : text;
  };
  return (big_endian ? "MM" : "II") + number(42, 2) + number(8, 4) + number(1, 2) +
         number(0x112, 2) + number(3, 2) + number(1, 4) + number(orientation, 2) +
         std::string(6, '\0');
}

// Puts a segment first in a JPEG.
inline std::string with_segment(std::string jpeg, char marker, const std::string& content) {
  const std::string length = little_endian(std::ssize(content) + 2, 2);
  return jpeg.insert(2, std::string{'\xFF', marker, length[1], length[0]} + content);
}

inline std::string with_orientation(const std::string& jpeg, int orientation) {
  return with_segment(jpeg, '\xE1', std::string("Exif\0\0", 6) + exif_bytes(orientation, true));
}

}  // namespace sluice
