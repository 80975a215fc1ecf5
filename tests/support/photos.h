// JPEG files in which no two blocks are alike.
#pragma once

#include <algorithm>
#include <random>

#include "support/images.h"

namespace sluice {

struct Photo {
  // A slope in each channel under noise, which is strong in some tiles and absent in others.
  std::string bytes() const {
    jpeg_error_mgr errors{};
    jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    unsigned char* memory = nullptr;
    unsigned long size = 0;
    jpeg_mem_dest(&jpeg, &memory, &size);
    jpeg.image_height = height;
    jpeg.image_width = width;
    jpeg.input_components = channels;
    jpeg.in_color_space = channels == 1 ? JCS_GRAYSCALE : channels == 3 ? JCS_RGB : JCS_CMYK;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, quality, TRUE);
    jpeg.comp_info[0].h_samp_factor = across;
    jpeg.comp_info[0].v_samp_factor = down;
    jpeg.restart_interval = restart_interval;
    jpeg.optimize_coding = own_tables ? TRUE : FALSE;
    if (progressive) jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    std::mt19937 random(1);
    std::vector<uint8_t> row(width * channels);
    for (int y = 0; y < height; ++y) {
      for (int i = 0; i < width * channels; ++i) {
        const int x = i / channels, strength = (x / 12 + y / 10) % 3 * 60 + 1;
        const int slope = i % channels == 1 ? 200 - 2 * x : (1 + i % channels) * y + x;
        row[i] = std::clamp(slope + static_cast<int>(random() % strength), 0, 255);
      }
      JSAMPROW start = row.data();
      jpeg_write_scanlines(&jpeg, &start, 1);
    }
    jpeg_finish_compress(&jpeg);
    std::string file(memory, memory + size);
    jpeg_destroy_compress(&jpeg);
    std::free(memory);
    return file;
  }

  int height = 53, width = 67, channels = 3;
  int across = 2, down = 2;  // Samples of the first channel for each of the others.
  int quality = 90;
  int restart_interval = 0;
  bool own_tables = false;
  bool progressive = false;
};

}  // namespace sluice
