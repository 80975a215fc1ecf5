#include "io/image/bmp_gil.h"

#include <boost/endian/conversion.hpp>
#include <boost/gil/extension/io/bmp/read.hpp>

#include <array>
#include <cstdio>
#include <cstring>

#include "sluice/error.h"

namespace sluice::image {
namespace {

namespace gil = boost::gil;

constexpr size_t kHeaderOffset = 14, kHeightOffset = 22;

// A device, as GIL calls its input, that throws where GIL's own would go on past the end.
struct BmpDevice {
  void seek(int64_t offset, int whence = SEEK_SET) {
    rest = bmp_bytes_at(whence == SEEK_CUR ? rest : file, offset);
  }
  size_t read(uint8_t* out, size_t count) {
    std::memcpy(out, bmp_bytes_at(rest, 0, count).data(), count);
    rest.remove_prefix(count);
    return count;
  }
  uint32_t read_number(size_t bytes) {
    uint8_t number[4] = {};
    read(number, bytes);
    return boost::endian::load_little_u32(number);
  }
  uint8_t read_uint8() { return read_number(1); }
  uint16_t read_uint16() { return read_number(2); }
  uint32_t read_uint32() { return read_number(4); }

  std::string_view file, rest = file;
};

using BmpReader = gil::reader<BmpDevice, gil::bmp_tag,
                              gil::detail::read_and_convert<gil::default_color_converter>>;

// GIL looks an index up unchecked, so it is handed a full palette in which index i is the gray i.
void read_indices_as_grays(BmpReader& reader) {
  static constexpr int kColours = 256;
  static constexpr auto kGrays = [] {
    std::array<char, size_t{4} * kColours> grays{};
    for (size_t i = 0; i < grays.size(); ++i) grays[i] = static_cast<char>(i / 4);
    return grays;
  }();
  reader._io_dev.rest = {kGrays.data(), kGrays.size()};
  reader._info._header_size = kWindowsHeaderBytes;
  reader._info._num_colors = kColours;
}

// The start of each row holds two 4-bit indices in each gray. Gives each its own pixel.
void split_pairs(const gil::rgba8_view_t& view) {
  for (int64_t y = 0; y < view.height(); ++y) {
    for (int64_t x = view.width() - 1; x >= 0; --x) {
      const uint8_t pair = view(x / 2, y)[0];
      const uint8_t index = x % 2 == 0 ? pair >> 4 : pair & 0xF;
      view(x, y) = {index, index, index, 0};
    }
  }
}

}  // namespace

std::string_view bmp_bytes_at(std::string_view file, size_t offset, size_t count) {
  if (offset + count > file.size()) throw Error("the BMP is damaged: it is cut short");
  return file.substr(offset);
}

uint32_t bmp_number_at(std::string_view file, size_t offset) {
  return BmpDevice{bmp_bytes_at(file, offset)}.read_uint32();
}

BmpHeader read_bmp_header(std::string_view file) {
  const size_t own_bytes = bmp_number_at(file, kHeaderOffset);
  // A height of INT32_MIN cannot be negated.
  if (own_bytes != kOs2HeaderBytes &&
      (own_bytes < kWindowsHeaderBytes || bmp_number_at(file, kHeightOffset) == 0x8000'0000)) {
    throw Error("the BMP is damaged: its header is malformed");
  }
  const auto info = BmpReader({file}, {})._info;
  return {std::abs(info._height),    info._width,
          info._bits_per_pixel,      static_cast<BmpCompression>(info._compression),
          info._num_colors,          own_bytes,
          kHeaderOffset + own_bytes, info._offset};
}

void unpack_bmp(std::string_view file, uint8_t* pixels) {
  BmpReader reader({file}, {});
  // A negative height means that the top row comes first. GIL misreads it in two different ways.
  const bool is_top_down = reader._info._header_size != kOs2HeaderBytes &&
                           static_cast<int32_t>(bmp_number_at(file, kHeightOffset)) < 0;
  reader._info._height = std::abs(reader._info._height);
  const int64_t height = reader._info._height, width = reader._info._width;
  reader._settings._dim.y = height;
  if (reader._info._bits_per_pixel <= 8) read_indices_as_grays(reader);
  // GIL reads a byte past a full row of 4-bit pixels, so it gets each pair as one 8-bit pixel.
  const bool has_pairs = reader._info._bits_per_pixel == 4;
  if (has_pairs) {
    reader._info._bits_per_pixel = 8;
    reader._settings._dim.x = reader._info._width = (reader._info._width + 1) / 2;
  }

  auto* first_row = reinterpret_cast<gil::rgba8_pixel_t*>(pixels);
  if (is_top_down) first_row += (height - 1) * width;
  const auto view = gil::interleaved_view(width, height, first_row, (is_top_down ? -4 : 4) * width);
  try {
    reader.apply(view);
  } catch (const std::ios_base::failure&) {
    throw Error("the BMP is damaged: its runs of pixels leave the image");
  }
  if (has_pairs) split_pairs(view);
}

}  // namespace sluice::image
