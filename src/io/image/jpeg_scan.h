// Cuts a smaller JPEG out of a file without decoding it, so that libjpeg decodes only that.
//
// libjpeg can skip rows and columns itself, but spends over half of a whole decoding on the codes
// before a crop's end, and would not see damage after it. Here all the codes are passed over,
// several at a time, which finds both the damage and the place of each MCU: the blocks for a tile
// of pixels.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "io/image.h"
#include "io/image/huffman.h"

namespace sluice::image {

// Of a JPEG that has all its pixels in one scan of Huffman codes.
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

// Absent for any other, or if libjpeg refuses the header. Throws as decode_jpeg() for its size.
std::optional<JpegLayout> read_jpeg_layout(std::string_view bytes);

class JpegScan {
 public:
  // Null unless the file is sound and regular. libjpeg accepts more, such as stray bytes.
  static std::shared_ptr<const JpegScan> read(std::string_view bytes);

  explicit JpegScan(JpegLayout layout) : layout_(std::move(layout)) {}

  const JpegLayout& layout() const { return layout_; }

  struct Cut {
    std::string file;
    ImageBox box;
  };
  // A file for a box around `wanted`. Within `wanted`, it has the pixels of the whole.
  Cut cut(const ImageBox& wanted) const;

 private:
  // For each component.
  using DcValues = std::array<int16_t, 4>;
  struct Mcu {
    uint32_t begin, end;  // In bits.
    DcValues last_dc;
  };
  struct BlockDecoders {
    int component;
    const HuffmanDecoder *dc, *ac;
  };
  class Writer;

  // DC values of 8-bit samples are smaller, and two such differ by a number of at most kDcSizes
  // bits.
  static constexpr int kDcLimit = 2048, kDcSizes = 12;

  int64_t mcu_rows() const { return (layout_.height - 1) / layout_.mcu_height + 1; }
  int64_t mcu_columns() const { return (layout_.width - 1) / layout_.mcu_width + 1; }
  int64_t mcus_between_restarts() const {
    return layout_.restart_interval > 0 ? layout_.restart_interval : mcu_rows() * mcu_columns();
  }

  void make_decoders();
  bool complete_dc_tables();
  bool make_header(std::string_view original);
  std::vector<int64_t> take_codes(std::string_view scan);
  bool find_mcus(const std::vector<int64_t>& ends);
  void write_run(int64_t first, int64_t last, DcValues& written, Writer& writer) const;

  JpegLayout layout_;
  std::map<int, HuffmanDecoder> dc_decoders_, ac_decoders_;
  std::vector<BlockDecoders> decoders_;  // For each block of an MCU.
  std::map<int, std::array<HuffmanCode, kDcSizes + 1>> dc_codes_;
  std::string header_;  // For a cut, but for its sizes.
  size_t sizes_offset_ = 0;
  // Tensors, so that they count towards the memory limit.
  Tensor codes_;  // The scan's bits alone, without markers and escapes.
  Tensor mcus_;
};

}  // namespace sluice::image
