// Image files of every kind that the decoders tell apart.
#pragma once

#include <gif_lib.h>
#include <webp/encode.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "support/images.h"

namespace sluice::image_file {

using Bytes = std::vector<uint8_t>;

// Colour i of every palette here.
inline std::array<uint8_t, 3> colour(int i) {
  return {static_cast<uint8_t>(255 - i), static_cast<uint8_t>(3 * i), 7};
}

struct Png {
  std::string bytes() const {
    std::string file;
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    png_infop info = png_create_info_struct(png);
    const auto append = [](png_structp writer, png_bytep data, size_t count) {
      static_cast<std::string*>(png_get_io_ptr(writer))->append(data, data + count);
    };
    png_set_write_fn(png, &file, append, [](png_structp) {});
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_IHDR(png, info, width, height, depth, kind, interlaced ? 1 : 0, 0, 0);
    if (kind == PNG_COLOR_TYPE_PALETTE) {
      std::vector<png_color> palette(1 << depth);
      for (int i = 0; i < 1 << depth; ++i) palette[i] = {colour(i)[0], colour(i)[1], colour(i)[2]};
      png_set_PLTE(png, info, palette.data(), 1 << depth);
    }
    const png_byte alpha = 0;
    const png_color_16 black{};
    if (zero_is_transparent) png_set_tRNS(png, info, &alpha, 1, &black);
    png_write_info(png, info);
    png_set_packing(png);
    Bytes stored;
    for (const int64_t sample : samples) {
      if (depth == 16) stored.push_back(sample >> 8);
      stored.push_back(sample);
    }
    for (int pass = png_set_interlace_handling(png); pass > 0; --pass) {
      for (size_t at = 0; at < stored.size(); at += stored.size() / height) {
        png_write_row(png, &stored[at]);
      }
    }
    if (!exif.empty()) {
      png_write_chunk(png, reinterpret_cast<png_const_bytep>("eXIf"),
                      reinterpret_cast<png_const_bytep>(exif.data()), exif.size());
    }
    png_write_end(png, nullptr);
    png_destroy_write_struct(&png, &info);
    return file;
  }

  int height, width;
  std::vector<int64_t> samples;
  int kind = PNG_COLOR_TYPE_GRAY;
  int depth = 8;
  bool interlaced = false;
  bool zero_is_transparent = false;
  std::string exif;  // It follows the pixels.
};

// With 4 colours.
struct Gif {
  std::string bytes() const {
    std::string file;
    const auto append = [](GifFileType* gif, const GifByteType* data, int count) {
      static_cast<std::string*>(gif->UserData)->append(data, data + count);
      return count;
    };
    GifFileType* gif = EGifOpen(&file, append, nullptr);
    EGifSetGifVersion(gif, true);
    std::array<GifColorType, 4> colours{};
    for (int i = 0; i < 4; ++i) colours[i] = {colour(i)[0], colour(i)[1], colour(i)[2]};
    const ColorMapObject map{.ColorCount = 4, .BitsPerPixel = 2, .Colors = colours.data()};
    const int height = static_cast<int>(rows.size()), width = static_cast<int>(rows[0].size());
    EGifPutScreenDesc(gif, margin + width, margin + height, 2, 3, &map);
    EGifPutComment(gif, "passed over");
    const Bytes control{1, 0, 0, 1};
    if (one_is_transparent) EGifPutExtension(gif, GRAPHICS_EXT_FUNC_CODE, 4, control.data());
    EGifPutImageDesc(gif, margin, margin, width, height, interlaced, nullptr);
    for (Bytes row : rows) EGifPutLine(gif, row.data(), width);
    EGifCloseFile(gif, nullptr);
    return file;
  }

  std::vector<Bytes> rows;  // In the file's order.
  bool interlaced = false;
  bool one_is_transparent = false;
  int margin = 0;  // Above the frame and to its left, where the background is colour 3.
};

struct Bmp {
  std::string bytes() const {
    const int side = header_bytes == 12 ? 2 : 4;
    std::string header = little_endian(header_bytes, 4) + little_endian(width, side) +
                         little_endian(height, side) + little_endian(1, 2) + little_endian(bits, 2);
    if (header_bytes > 12) {
      header += little_endian(compression, 4) + std::string(12, '\0') + little_endian(colours, 4) +
                little_endian(0, 4);
    }
    for (const uint32_t mask : masks) header += little_endian(mask, 4);
    header.resize(std::max<size_t>(header.size(), header_bytes));
    for (int i = 0; i < colours; ++i) {
      header +=
          little_endian(colour(i)[0] << 16 | colour(i)[1] << 8 | colour(i)[2], side == 2 ? 3 : 4);
    }
    const int64_t offset = 14 + std::ssize(header);
    return "BM" + little_endian(offset + std::ssize(data), 4) + little_endian(0, 4) +
           little_endian(offset, 4) + header + std::string(data.begin(), data.end());
  }

  int height, width, bits;
  Bytes data;
  int colours = 0;
  int header_bytes = 40;
  int compression = 0;
  std::vector<uint32_t> masks;
};

// Lossless, unless a quality is given.
inline std::string webp(int height, int width, const Bytes& rgba, float quality = 0) {
  uint8_t* memory = nullptr;
  const size_t size = quality > 0
                          ? WebPEncodeRGBA(rgba.data(), width, height, 4 * width, quality, &memory)
                          : WebPEncodeLosslessRGBA(rgba.data(), width, height, 4 * width, &memory);
  std::string file(memory, memory + size);
  WebPFree(memory);
  return file;
}

inline std::string riff_chunk(const std::string& name, const std::string& content) {
  return name + little_endian(std::ssize(content), 4) + content +
         std::string(content.size() % 2, '\0');
}

// The extended form of WebP, whose flags say which other chunks there are.
inline std::string extended_webp(int height, int width, int flags, const std::string& chunks) {
  const std::string canvas =
      little_endian(flags, 4) + little_endian(width - 1, 3) + little_endian(height - 1, 3);
  return riff_chunk("RIFF", "WEBP" + riff_chunk("VP8X", canvas) + chunks);
}

}  // namespace sluice::image_file
