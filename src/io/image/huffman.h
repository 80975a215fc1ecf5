// The Huffman codes of a JPEG's blocks. A block is one DC coefficient, as the difference from the
// one before, and up to 63 AC coefficients. Each has a code, followed by the number of value bits
// that the code specifies.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

namespace sluice::image {

struct HuffmanCode {
  uint32_t bits;
  int length;
};

// A table as stored in the file. libjpeg has checked that the codes fit their lengths.
struct HuffmanTable {
  static constexpr int kLongest = 16;

  // One for each of `symbols`.
  std::vector<HuffmanCode> codes() const;

  std::array<uint8_t, kLongest> counts{};  // Number of codes of each length, from 1.
  std::vector<uint8_t> symbols;
};

inline uint64_t as_big_endian(uint64_t word) {
  return std::endian::native == std::endian::big ? word : __builtin_bswap64(word);
}

inline uint64_t big_endian_at(const uint8_t* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return as_big_endian(word);
}

// May read up to 16 bytes past its position.
class BitReader {
 public:
  static constexpr int kFilled = 56;

  BitReader(const uint8_t* data, int64_t first_byte) : data_(data), next_(data + first_byte) {
    fill();
  }

  int64_t position() const { return (next_ - data_) * 8 - held_; }
  // Refills the buffer to at least kFilled bits. The constructor does this too.
  void fill() {
    bits_ |= big_endian_at(next_) >> held_;
    next_ += (63 - held_) >> 3;
    held_ |= kFilled;
  }
  // `count` must be from 1 to the number of buffered bits.
  uint64_t peek(int count) const { return bits_ >> (64 - count); }
  void skip(int count) {
    bits_ <<= count;
    held_ -= count;
  }

 private:
  const uint8_t* data_;
  const uint8_t* next_;
  uint64_t bits_ = 0;
  int held_ = 0;
};

// Each method needs a filled BitReader and leaves it filled. Inlining keeps the reader in
// registers.
class HuffmanDecoder {
 public:
  // An upper bound on the encoded size of a block.
  static constexpr int64_t kBlockBytes = 256;

  HuffmanDecoder(const HuffmanTable& table, bool is_ac);

  // Returns nothing if the bits are not a valid code.
  [[gnu::always_inline]] std::optional<int> read_dc(BitReader& reader) const {
    const Symbol symbol = next_symbol(reader.peek(HuffmanTable::kLongest));
    if (symbol.length == 0) return {};
    const int size = symbol.value, all = (1 << size) - 1;
    const int bits = static_cast<int>(reader.peek(symbol.length + size)) & all;
    reader.skip(symbol.length + size);
    reader.fill();
    // Negative numbers are those that start with a zero.
    return bits - (2 * bits <= all ? all : 0);
  }

  // Skips a block's AC coefficients. Returns false if the bits are not a valid code.
  [[gnu::always_inline]] bool skip_ac(BitReader& reader) const {
    for (int place = 1; place < kPlaces;) {
      unsigned leap = leaps_[reader.peek(kLeapBits)];
      while (place + (leap >> kPlacesShift) < kPlaces) {
        place += static_cast<int>(leap >> kPlacesShift);
        reader.skip(static_cast<int>(leap % (1 << kPlacesShift)));
        // Enough bits remain for this lookup, so it can overlap with fill().
        leap = leaps_[reader.peek(kLeapBits)];
        reader.fill();
      }
      // A full block has no end-of-block code, so in that case the leap has overshot.
      if (place + ((leap ^ kEndsBlock) >> kPlacesShift) >= kPlaces) {
        const Symbol symbol = next_symbol(reader.peek(HuffmanTable::kLongest));
        if (symbol.length == 0) return false;
        leap = leap_over(symbol);
      }
      place += static_cast<int>(leap >> kPlacesShift);
      reader.skip(static_cast<int>(leap % (1 << kPlacesShift)));
      reader.fill();
    }
    return true;
  }

 private:
  struct Symbol {
    uint8_t length;  // Code length in bits; 0 if invalid.
    uint8_t value;
  };

  static constexpr int kPlaces = 64;
  static constexpr int kShortBits = 8;
  // A "leap" skips all the coefficients whose codes lie within the next kLeapBits bits. It is
  // encoded as the sum of the bits to skip, the number of block positions shifted left by
  // kPlacesShift, and kEndsBlock if the last code is the end-of-block code.
  static constexpr int kLeapBits = 12;
  static constexpr int kPlacesShift = 6;
  static constexpr unsigned kEndsBlock = 1 << 15;
  static constexpr unsigned kNoLeap = kPlaces << kPlacesShift;

  static unsigned leap_over(Symbol symbol) {
    const unsigned zeros = symbol.value >> 4, size = symbol.value & 15;
    return symbol.length + size +
           (size == 0 && zeros < 15 ? kEndsBlock : (zeros + 1) << kPlacesShift);
  }

  Symbol next_symbol(uint64_t longest) const {
    const Symbol symbol = short_symbols_[longest >> (HuffmanTable::kLongest - kShortBits)];
    return symbol.length > 0 ? symbol : long_symbol(longest);
  }
  Symbol long_symbol(uint64_t longest) const;
  void find_leaps(const std::vector<HuffmanCode>& codes);

  std::vector<uint8_t> symbols_;
  std::array<Symbol, 1 << kShortBits> short_symbols_{};
  // For each length: one past its last code, and one past that code's place in `symbols_`.
  std::array<uint32_t, HuffmanTable::kLongest + 1> code_ends_{};
  std::array<uint32_t, HuffmanTable::kLongest + 1> symbol_ends_{};
  std::array<uint16_t, 1 << kLeapBits> leaps_;
};

}  // namespace sluice::image
