#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "io/image/bmp_gil.h"
#include "io/image/decoders.h"
#include "tensor/body.h"

namespace sluice::image {
namespace {

// Which bits of a pixel are red, green and blue. A header of 56 bytes or more has an alpha mask
// next.
using BmpMasks = std::array<uint32_t, 3>;
constexpr size_t kBmpMasksOffset = 54, kHeaderWithAlphaBytes = 56;
constexpr BmpMasks kMasks555{0x7C00, 0x3E0, 0x1F}, kMasks565{0xF800, 0x7E0, 0x1F};
constexpr BmpMasks kMasks888{0xFF0000, 0xFF00, 0xFF};

uint32_t bmp_mask(std::string_view file, size_t channel) {
  return bmp_number_at(file, kBmpMasksOffset + 4 * channel);
}

BmpMasks bmp_masks(std::string_view file, const BmpHeader& header) {
  if (header.compression != BmpCompression::kMasks)
    return header.bits == 16 ? kMasks555 : kMasks888;
  return {bmp_mask(file, 0), bmp_mask(file, 1), bmp_mask(file, 2)};
}

// GIL silently treats unusual masks as the usual ones, and can overrun a row with runs of 4-bit
// pixels.
void check_bmp_encoding(const BmpHeader& header, const BmpMasks& masks) {
  const int bits = header.bits;
  const bool is_plain = header.compression == BmpCompression::kNone;
  const bool has_masks = is_plain || header.compression == BmpCompression::kMasks;
  if (is_plain && (bits == 1 || bits == 4 || bits == 8 || bits == 24)) return;
  if (bits == 8 && header.compression == BmpCompression::kRunsOfBytes) return;
  if (bits == 16 && has_masks && (masks == kMasks555 || masks == kMasks565)) return;
  if (bits == 32 && has_masks && masks == kMasks888) return;
  fail("this kind of BMP, with {} bits a pixel and compression {}, is not read; save it as a PNG",
       bits, static_cast<uint32_t>(header.compression));
}

Palette bmp_palette(std::string_view file, const BmpHeader& header) {
  const size_t entry = header.own_bytes == kOs2HeaderBytes ? 3 : 4;
  const size_t most = size_t{1} << header.bits;
  const size_t count = header.colours == 0 ? most : std::min<size_t>(header.colours, most);
  const auto* bgr = reinterpret_cast<const uint8_t*>(
      bmp_bytes_at(file, header.palette_offset, count * entry).data());
  Palette colours{};
  for (size_t i = 0; i < count; ++i, bgr += entry) colours[i] = {bgr[2], bgr[1], bgr[0]};
  return colours;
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
  const BmpHeader header = read_bmp_header(bytes);
  check_size(header.height, header.width);
  const BmpMasks masks = bmp_masks(bytes, header);
  check_bmp_encoding(header, masks);
  if (header.compression != BmpCompression::kRunsOfBytes) {
    // A truncated file is refused before its pixels are allocated.
    bmp_bytes_at(bytes, header.pixels_offset, header.height * header.width * header.bits / 8);
  }
  Tensor rgba = Tensor::zeros(DType::kUint8, {header.height, header.width, 4});
  unpack_bmp(bytes, writable_elements<uint8_t>(rgba));

  if (header.bits <= 8) {
    const Tensor indices = with_channels(rgba, 1);
    const Palette colours = bmp_palette(bytes, header);
    return {request.samples == Samples::kLabels ? indices : look_up(indices, colours, 3)};
  }
  const bool has_alpha = header.compression == BmpCompression::kMasks && header.bits == 32 &&
                         header.own_bytes >= kHeaderWithAlphaBytes &&
                         bmp_mask(bytes, 3) == 0xFF00'0000;
  Tensor pixels = with_channels(rgba, has_alpha ? 4 : 3);
  if (header.bits == 16) stretch_short_samples(pixels, masks);
  return {pixels};
}

}  // namespace sluice::image
