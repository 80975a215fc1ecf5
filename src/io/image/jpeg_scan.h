// Cuts a smaller JPEG out of a file without decoding it, so that libjpeg decodes only that.
//
// libjpeg can skip rows and columns itself, but spends over half of a whole decoding on the codes
// before a crop's end, and would not see damage after it. Here all the codes are scanned, several
// at a time, which finds both the damage and the position of each MCU (the blocks for one tile of
// pixels).
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "io/image.h"
#include "io/image/huffman.h"

namespace sluice::image {

// The layout of a JPEG that has all its pixels in one Huffman-coded scan.
struct JpegLayout {
  struct Block {
    int component, dc_table, ac_table;
  };

  int64_t height, width;
  int64_t mcu_height, mcu_width;
  int64_t restart_interval;  // In MCUs; 0 for none.
  size_t scan_offset;
  std::string exif;
  std::vector<Block> blocks;  // Of each MCU.
  std::map<int, HuffmanTable> dc_tables, ac_tables;
};

// Returns nothing for other kinds of JPEG, or if libjpeg refuses the header. Throws for a bad image
// size, as decode_jpeg() does.
std::optional<JpegLayout> read_jpeg_layout(std::string_view bytes);

class JpegScan {
 public:
  // Returns null unless the file is undamaged and strictly conforming. libjpeg accepts more, such
  // as stray bytes.
  static std::shared_ptr<const JpegScan> read(std::string_view bytes);

  explicit JpegScan(JpegLayout layout) : layout_(std::move(layout)) {}

  const JpegLayout& layout() const { return layout_; }

  struct Cut {
    std::string file;
    ImageBox box;
  };
  // Builds a JPEG of a box that contains `wanted`. Within `wanted`, it decodes to the same pixels
  // as the original.
  Cut cut(const ImageBox& wanted) const;

 private:
  // For each component.
  using DcValues = std::array<int, 4>;
  struct Block {
    int64_t end() const { return int64_t{ac_begin} + ac_bits; }

    uint32_t ac_begin;
    uint16_t ac_bits;
    int16_t dc;
  };
  class Writer;

  // DC values of 8-bit samples are below kDcLimit in magnitude, so the difference of two fits in
  // kDcSizes bits.
  static constexpr int kDcLimit = 2048, kDcSizes = 12;

  int64_t mcu_rows() const { return (layout_.height - 1) / layout_.mcu_height + 1; }
  int64_t mcu_columns() const { return (layout_.width - 1) / layout_.mcu_width + 1; }
  int64_t mcus_between_restarts() const {
    return layout_.restart_interval > 0 ? layout_.restart_interval : mcu_rows() * mcu_columns();
  }

  bool complete_dc_tables();
  bool make_header(std::string_view original);
  std::vector<int64_t> take_codes(std::string_view scan);
  bool find_blocks(const std::vector<int64_t>& ends);
  void write_run(int64_t first, int64_t last, DcValues& written, Writer& writer) const;

  JpegLayout layout_;
  std::map<int, std::array<HuffmanCode, kDcSizes + 1>> dc_codes_;
  std::string header_;  // A cut's header, except for the image size.
  size_t sizes_offset_ = 0;
  // Tensors, so that they count towards the memory limit.
  Tensor codes_;  // The scan's bits alone, without markers and escapes.
  Tensor blocks_;
};

}  // namespace sluice::image
