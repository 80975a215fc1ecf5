// The BMP decoder's wrapper around Boost.GIL. The headers of Boost 1.74's GIL are not valid C++20,
// so this header and its source are C++17. Faults are thrown as Error.
#pragma once

#include <cstdint>
#include <string_view>

namespace sluice::image {

// The bytes from `offset` on, of which there must be at least `count`.
std::string_view bmp_bytes_at(std::string_view file, size_t offset, size_t count = 0);
uint32_t bmp_number_at(std::string_view file, size_t offset);

// The sizes of the two oldest kinds of header.
inline constexpr uint32_t kOs2HeaderBytes = 12, kWindowsHeaderBytes = 40;

enum class BmpCompression : uint32_t { kNone = 0, kRunsOfBytes = 1, kMasks = 3 };

struct BmpHeader {
  int64_t height, width;
  int bits;  // Per pixel. Up to 8 bits, a pixel is a palette index.
  BmpCompression compression;
  uint32_t colours;  // 0 means 2^bits.
  size_t own_bytes, palette_offset, pixels_offset;
};

BmpHeader read_bmp_header(std::string_view file);

// Writes 4 bytes for each pixel, the top row first: RGBA, or an index three times and a zero.
// Run-length encoding may skip pixels. GIL trusts its input, so the caller must have checked the
// size and the encoding.
void unpack_bmp(std::string_view file, uint8_t* pixels);

}  // namespace sluice::image
