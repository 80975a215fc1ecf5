#include "io/image/jpeg_scan.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "tensor/body.h"

namespace sluice::image {
namespace {

// Each follows a byte 0xFF.
enum JpegMarker : uint8_t {
  kEscapedByte = 0,
  kBaselineFrame = 0xC0,
  kExtendedFrame = 0xC1,
  kHuffmanTables = 0xC4,
  kFirstRestart = 0xD0,
  kEndOfImage = 0xD9,
  kStartOfScan = 0xDA,
  kRestartInterval = 0xDD,
};

std::string two_bytes(int64_t number) {
  return {static_cast<char>(number >> 8), static_cast<char>(number)};
}

std::string marker_bytes(JpegMarker marker) { return two_bytes(0xFF00 + marker); }

std::string segment(JpegMarker marker, const std::string& content) {
  return marker_bytes(marker) + two_bytes(std::ssize(content) + 2) + content;
}

// The first and the last MCU for `count` pixels from `first`, along an axis of `whole` pixels.
std::pair<int64_t, int64_t> mcus_around(int64_t first, int64_t count, int64_t whole, int64_t mcu) {
  // Colour that is stored at half the resolution is interpolated from the neighbouring sample.
  const int64_t margin = mcu > 8 ? 2 : 0;
  // libjpeg does not interpolate in an image only a few columns wide, so the cut must be more than
  // a partial last MCU.
  const int64_t begin = std::max<int64_t>(std::min(first - margin, whole - mcu), 0);
  return {begin / mcu, (std::min(first + count + margin, whole) - 1) / mcu};
}

}  // namespace

// Appends bits to a file as a scan.
class JpegScan::Writer {
 public:
  explicit Writer(std::string& file) : file_(file) {}

  // `count` is from 1 to BitReader::kFilled.
  void put(uint64_t bits, int count) {
    bits_ = bits_ << count | bits;
    held_ += count;
    const uint64_t word = as_big_endian(bits_ << (64 - held_));
    std::memcpy(&bytes_[used_], &word, sizeof word);
    used_ += held_ / 8;
    held_ %= 8;
    if (used_ + sizeof word > bytes_.size()) flush();
  }

  void copy(const uint8_t* data, int64_t begin, int64_t end) {
    for (; begin < end; begin += BitReader::kFilled) {
      const auto count = static_cast<int>(std::min<int64_t>(end - begin, BitReader::kFilled));
      put(big_endian_at(data + begin / 8) << begin % 8 >> (64 - count), count);
    }
  }

  void finish() {
    if (held_ > 0) put(0xFF >> held_, 8 - held_);
    flush();
  }

 private:
  void flush() {
    std::string_view rest(bytes_.data(), std::exchange(used_, 0));
    for (size_t at = rest.find('\xFF'); at != rest.npos; at = rest.find('\xFF')) {
      file_.append(rest.substr(0, at + 1)).push_back(kEscapedByte);
      rest.remove_prefix(at + 1);
    }
    file_.append(rest);
  }

  std::string& file_;
  std::array<char, 4096> bytes_;
  size_t used_ = 0;
  uint64_t bits_ = 0;
  int held_ = 0;
};

std::shared_ptr<const JpegScan> JpegScan::read(std::string_view bytes) {
  // Bit positions must fit in 32 bits.
  if (bytes.size() > UINT32_MAX / 16) return nullptr;
  std::optional<JpegLayout> layout = read_jpeg_layout(bytes);
  if (!layout) return nullptr;
  const size_t offset = layout->scan_offset;
  const auto scan = std::make_shared<JpegScan>(std::move(*layout));
  const bool is_regular = scan->find_blocks(scan->take_codes(bytes.substr(offset))) &&
                          scan->complete_dc_tables() && scan->make_header(bytes.substr(0, offset));
  return is_regular ? scan : nullptr;
}

// In a cut, blocks get new neighbours, whose DC differences may need codes that the file lacks.
// Those are appended to each table, which leaves the existing codes unchanged. Returns false if
// there is no room.
bool JpegScan::complete_dc_tables() {
  for (auto& [number, table] : layout_.dc_tables) {
    if (table.symbols.size() + kDcSizes >= UINT8_MAX) return false;
    for (uint8_t size = 0; size <= kDcSizes; ++size) {
      if (std::ranges::count(table.symbols, size) > 0) continue;
      table.symbols.push_back(size);
      ++table.counts.back();
    }
    const std::vector<HuffmanCode> codes = table.codes();
    // No code may be all ones.
    if (codes.back().bits + 1 >= 1U << codes.back().length) return false;
    for (size_t i = 0; i < codes.size(); ++i) {
      if (table.symbols[i] <= kDcSizes) dc_codes_[number][table.symbols[i]] = codes[i];
    }
  }
  return true;
}

// Returns false unless the segments before the scan are contiguous.
bool JpegScan::make_header(std::string_view original) {
  const auto byte = [&](size_t at) { return static_cast<uint8_t>(original[at]); };
  for (size_t at = 2, end = 0; at + 4 <= original.size() && byte(at) == 0xFF; at = end) {
    const uint8_t marker = byte(at + 1);
    const bool has_length = marker >= kBaselineFrame && marker != 0xFF &&
                            (marker < kFirstRestart || marker > kEndOfImage);
    end = at + 2 + (byte(at + 2) << 8 | byte(at + 3));
    if (!has_length || end < at + 4) return false;
    if (marker == kBaselineFrame || marker == kExtendedFrame) sizes_offset_ = at + 5;
    if (marker != kStartOfScan) continue;
    header_ = original.substr(0, at);
    for (const auto& [number, table] : layout_.dc_tables) {
      std::string content(1, static_cast<char>(number));
      content.append(table.counts.begin(), table.counts.end());
      header_ +=
          segment(kHuffmanTables, content.append(table.symbols.begin(), table.symbols.end()));
    }
    header_.append(segment(kRestartInterval, two_bytes(0))).append(original.substr(at));
    return sizes_offset_ > 0 && end == original.size();
  }
  return false;
}

// Returns the byte at which each restart interval ends. The result is empty unless the restart
// markers are in order and the image ends after them.
std::vector<int64_t> JpegScan::take_codes(std::string_view scan) {
  // Damaged codes may lead a reader an MCU past the end before that is noticed.
  const int64_t slack = (std::ssize(layout_.blocks) + 1) * HuffmanDecoder::kBlockBytes;
  codes_ = uninitialized(DType::kUint8, {std::ssize(scan) + slack});
  char* codes = writable_elements<char>(codes_);
  const int64_t intervals = (mcu_rows() * mcu_columns() - 1) / mcus_between_restarts() + 1;
  std::vector<int64_t> ends;
  int64_t used = 0;
  while (std::ssize(ends) < intervals) {
    const size_t at = scan.find('\xFF');
    if (at == scan.npos || at + 1 == scan.size()) return {};
    const auto marker = static_cast<uint8_t>(scan[at + 1]);
    used += static_cast<int64_t>(scan.copy(codes + used, marker == kEscapedByte ? at + 1 : at));
    scan.remove_prefix(at + 2);
    if (marker == kEscapedByte) continue;
    const int64_t passed = std::ssize(ends);
    if (marker != (passed + 1 == intervals ? int64_t{kEndOfImage} : kFirstRestart + passed % 8)) {
      return {};
    }
    ends.push_back(used);
  }
  std::fill_n(codes + used, slack, 0);
  return ends;
}

// Returns false unless each restart interval holds exactly its MCUs.
bool JpegScan::find_blocks(const std::vector<int64_t>& ends) {
  int64_t mcus_left = mcu_rows() * mcu_columns();
  const int64_t count = mcus_left * std::ssize(layout_.blocks);
  // A header may claim far more than the file can hold.
  if (ends.empty() || count > 8 * ends.back()) return false;
  blocks_ = uninitialized(DType::kUint8, {count * int64_t{sizeof(Block)}});
  auto* block = writable_elements<Block>(blocks_);

  std::map<int, HuffmanDecoder> dc_decoders, ac_decoders;
  std::vector<std::tuple<int, const HuffmanDecoder&, const HuffmanDecoder&>> decoders;
  decoders.reserve(layout_.blocks.size());
  for (const auto& [component, dc, ac] : layout_.blocks) {
    decoders.emplace_back(component,
                          dc_decoders.try_emplace(dc, layout_.dc_tables[dc], false).first->second,
                          ac_decoders.try_emplace(ac, layout_.ac_tables[ac], true).first->second);
  }

  int64_t begin = 0;
  for (const int64_t end : ends) {
    BitReader reader(elements<uint8_t>(codes_), std::exchange(begin, end));
    DcValues values{};
    for (int64_t i = std::min(mcus_between_restarts(), mcus_left); i > 0; --i, --mcus_left) {
      for (const auto& [component, dc, ac] : decoders) {
        const std::optional<int> difference = dc.read_dc(reader);
        const int64_t ac_begin = reader.position();
        if (!difference || !ac.skip_ac(reader)) return false;
        values[component] += *difference;
        if (std::abs(values[component]) >= kDcLimit) return false;
        *block++ = {static_cast<uint32_t>(ac_begin),
                    static_cast<uint16_t>(reader.position() - ac_begin),
                    static_cast<int16_t>(values[component])};
      }
      if (reader.position() > 8 * end) return false;
    }
    if (8 * end - reader.position() >= 8) return false;
  }
  return true;
}

// Copies consecutive MCUs with no restart among them. Only the first MCU's DC differences are
// re-encoded, relative to the values in `written`.
void JpegScan::write_run(int64_t first, int64_t last, DcValues& written, Writer& writer) const {
  const auto* codes = elements<uint8_t>(codes_);
  const int64_t count = std::ssize(layout_.blocks);
  const Block* firsts = elements<Block>(blocks_) + first * count;
  const Block* lasts = elements<Block>(blocks_) + last * count;
  for (int64_t i = 0; i < count; ++i) {
    const Block& block = firsts[i];
    const int difference = block.dc - std::exchange(written[layout_.blocks[i].component], block.dc);
    const auto size = static_cast<int>(std::bit_width(static_cast<unsigned>(std::abs(difference))));
    const HuffmanCode code = dc_codes_.at(layout_.blocks[i].dc_table)[size];
    const unsigned bits = difference < 0 ? difference + (1 << size) - 1 : difference;
    writer.put(code.bits << size | bits, code.length + size);
    writer.copy(codes, block.ac_begin, block.end());
  }
  writer.copy(codes, firsts[count - 1].end(), lasts[count - 1].end());
  for (int64_t i = 0; i < count; ++i) written[layout_.blocks[i].component] = lasts[i].dc;
}

JpegScan::Cut JpegScan::cut(const ImageBox& wanted) const {
  // libjpeg-turbo takes a slower path once fewer bytes than this are left for each block of an MCU.
  constexpr size_t kFastBytes = 512;
  const int64_t tall = layout_.mcu_height, wide = layout_.mcu_width;
  const auto [top, bottom] = mcus_around(wanted.top, wanted.height, layout_.height, tall);
  const auto [left, right] = mcus_around(wanted.left, wanted.width, layout_.width, wide);
  Cut cut{.box = {top * tall, left * wide,
                  std::min((bottom + 1) * tall, layout_.height) - top * tall,
                  std::min((right + 1) * wide, layout_.width) - left * wide}};
  cut.file.reserve(header_.size() + byte_count(codes_) + kFastBytes * layout_.blocks.size());
  cut.file = header_;
  cut.file.replace(sizes_offset_, 4, two_bytes(cut.box.height) + two_bytes(cut.box.width));

  Writer writer(cut.file);
  DcValues written{};
  const int64_t interval = mcus_between_restarts();
  for (int64_t row = top; row <= bottom; ++row) {
    const int64_t row_end = row * mcu_columns() + right + 1;
    for (int64_t first = row * mcu_columns() + left, end = 0; first < row_end; first = end) {
      end = std::min(row_end, (first / interval + 1) * interval);
      write_run(first, end - 1, written, writer);
    }
  }
  writer.finish();
  cut.file.append(marker_bytes(kEndOfImage)).append(kFastBytes * layout_.blocks.size(), '\0');
  return cut;
}

}  // namespace sluice::image
