// Boost.GIL unpacks the pixels. It trusts its input, so all that it relies on is checked here.
#include <boost/endian/conversion.hpp>
#include <boost/gil/extension/io/bmp/read.hpp>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

#include "base/fail.h"
#include "io/image/decoders.h"
#include "tensor/body.h"

namespace sluice::image {
namespace {

namespace gil = boost::gil;

// A device, as GIL calls its input, that throws where GIL's own would go on past the end.
struct BmpBytes {
  std::string_view at(size_t offset, size_t count = 0) const {
    if (offset + count > whole.size()) fail("the BMP is damaged: it is cut short");
    return whole.substr(offset);
  }
  uint32_t uint32_at(size_t offset) const {
    return boost::endian::load_little_u32(reinterpret_cast<const uint8_t*>(at(offset, 4).data()));
  }

  void seek(int64_t offset, int whence = SEEK_SET) {
    rest = at(whence == SEEK_CUR ? whole.size() - rest.size() + offset : offset);
  }
  size_t read(uint8_t* out, size_t count) {
    if (count > rest.size()) fail("the BMP is damaged: it is cut short");
    std::memcpy(out, rest.data(), count);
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

  std::string_view whole, rest = whole;
};

using BmpReader = gil::reader<BmpBytes, gil::bmp_tag,
                              gil::detail::read_and_convert<gil::default_color_converter>>;
using BmpInfo = gil::image_read_info<gil::bmp_tag>;
using BmpCompression = gil::bmp_compression;

// Offsets in the file, and the sizes of the headers that begin at kBmpHeader.
constexpr size_t kBmpHeader = 14, kBmpHeight = 22, kBmpMasks = 54;
constexpr uint32_t kOs2HeaderBytes = 12, kWindowsHeaderBytes = 40, kHeaderWithAlphaBytes = 56;

// Which bits of a pixel are red, green and blue.
using BmpMasks = std::array<uint32_t, 3>;
constexpr BmpMasks kMasks555{0x7C00, 0x3E0, 0x1F}, kMasks565{0xF800, 0x7E0, 0x1F};
constexpr BmpMasks kMasks888{0xFF0000, 0xFF00, 0xFF};

BmpMasks bmp_masks(const BmpBytes& file, const BmpInfo& info) {
  if (info._compression != BmpCompression::_bitfield) {
    return info._bits_per_pixel == 16 ? kMasks555 : kMasks888;
  }
  return {file.uint32_at(kBmpMasks), file.uint32_at(kBmpMasks + 4), file.uint32_at(kBmpMasks + 8)};
}

// GIL takes other masks for the usual ones, and can overrun a row of RLE4.
void check_bmp_encoding(const BmpInfo& info, const BmpMasks& masks) {
  const int bits = info._bits_per_pixel;
  const bool is_plain = info._compression == BmpCompression::_rgb;
  const bool has_masks = is_plain || info._compression == BmpCompression::_bitfield;
  if (is_plain && (bits == 1 || bits == 4 || bits == 8 || bits == 24)) return;
  if (bits == 8 && info._compression == BmpCompression::_rle8) return;
  if (bits == 16 && has_masks && (masks == kMasks555 || masks == kMasks565)) return;
  if (bits == 32 && has_masks && masks == kMasks888) return;
  fail("this kind of BMP, with {} bits a pixel and compression {}, is not read; save it as a PNG",
       bits, info._compression);
}

Palette bmp_palette(const BmpBytes& file, const BmpInfo& info) {
  const size_t entry = info._header_size == kOs2HeaderBytes ? 3 : 4;
  const size_t most = size_t{1} << info._bits_per_pixel;
  const size_t count = info._num_colors == 0 ? most : std::min<size_t>(info._num_colors, most);
  const auto* bgr = reinterpret_cast<const uint8_t*>(
      file.at(kBmpHeader + info._header_size, count * entry).data());
  Palette colours{};
  for (size_t i = 0; i < count; ++i, bgr += entry) colours[i] = {bgr[2], bgr[1], bgr[0]};
  return colours;
}

// GIL looks an index up unchecked, so it is handed a full palette in which index i is the gray i.
void read_indices_as_grays(BmpReader& reader) {
  static constexpr auto kGrays = [] {
    std::array<char, 4 * std::tuple_size_v<Palette>> grays{};
    for (size_t i = 0; i < grays.size(); ++i) grays[i] = static_cast<char>(i / 4);
    return grays;
  }();
  reader._io_dev.rest = {kGrays.data(), kGrays.size()};
  reader._info._header_size = kWindowsHeaderBytes;
  reader._info._num_colors = std::tuple_size_v<Palette>;
}

// GIL leaves the low bits of a short sample zero, which would make white a gray.
void stretch_short_samples(Tensor& rgb, const BmpMasks& masks) {
  const std::span<uint8_t> samples = rgb.mutable_values<uint8_t>();
  for (size_t i = 0; i < samples.size(); ++i) {
    samples[i] |= samples[i] >> std::popcount(masks[i % 3]);
  }
}

}  // namespace

Decoded decode_bmp(std::string_view bytes, Request request) {
  const BmpBytes file{bytes};
  const uint32_t header_bytes = file.uint32_at(kBmpHeader);
  if (header_bytes != kOs2HeaderBytes &&
      (header_bytes < kWindowsHeaderBytes || file.uint32_at(kBmpHeight) == 0x8000'0000)) {
    fail("the BMP is damaged: its header is malformed");
  }
  BmpReader reader(file, {});
  const BmpInfo info = reader._info;
  const int64_t height = std::abs(info._height), width = info._width;
  check_size(height, width);
  const BmpMasks masks = bmp_masks(file, info);
  check_bmp_encoding(info, masks);
  if (info._compression != BmpCompression::_rle8) {
    file.at(info._offset, height * width * info._bits_per_pixel / 8);
  }
  const bool has_palette = info._bits_per_pixel <= 8;
  if (has_palette) read_indices_as_grays(reader);

  // A negative height means that the top row comes first. GIL misreads it in two different ways.
  const bool is_top_down =
      header_bytes != kOs2HeaderBytes && static_cast<int32_t>(file.uint32_at(kBmpHeight)) < 0;
  reader._info._height = static_cast<int32_t>(height);
  reader._settings._dim.y = height;
  // Run lengths may skip pixels.
  Tensor rgba = Tensor::zeros(DType::kUint8, {height, width, 4});
  const int64_t row_bytes = 4 * width;
  auto* first_row = writable_elements<gil::rgba8_pixel_t>(rgba);
  if (is_top_down) first_row += (height - 1) * width;
  reader.apply(
      gil::interleaved_view(width, height, first_row, is_top_down ? -row_bytes : row_bytes));

  if (has_palette) {
    const Tensor indices = with_channels(rgba, 1);
    const Palette colours = bmp_palette(file, info);
    return {request.samples == Samples::kLabels ? indices : look_up(indices, colours, 3)};
  }
  const bool has_alpha = info._compression == BmpCompression::_bitfield &&
                         info._bits_per_pixel == 32 && header_bytes >= kHeaderWithAlphaBytes &&
                         file.uint32_at(kBmpMasks + 12) == 0xFF00'0000;
  Tensor pixels = with_channels(rgba, has_alpha ? 4 : 3);
  if (info._bits_per_pixel == 16) stretch_short_samples(pixels, masks);
  return {pixels};
}

}  // namespace sluice::image
