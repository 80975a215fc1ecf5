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
                              bool progressive = false) {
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

}  // namespace sluice
