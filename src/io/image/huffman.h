// The Huffman codes of a JPEG's blocks. A block is one DC coefficient, as the difference from the
// one before, and up to 63 AC coefficients. Each has a code, and then as many bits as that says.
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

// As a file holds it. libjpeg has checked that the codes fit their lengths.
struct HuffmanTable {
  static constexpr int kLongest = 16;

  // One for each of `symbols`.
  std::vector<HuffmanCode> codes() const;

  std::array<uint8_t, kLongest> counts{};  // Of the codes of each length, from 1.
  std::vector<uint8_t> symbols;
};

inline uint64_t as_big_endian(uint64_t word) {
  return std::endian::native == std::endian::big ? word : __builtin_bswap64(word);
}

// It reads up to 16 bytes past its position.
class BitReader {
 public:
  static constexpr int kFilled = 56;

  BitReader(const uint8_t* data, int64_t position) : data_(data), next_(data + position / 8) {
    fill();
    skip(static_cast<int>(position % 8));
    fill();
  }

  int64_t position() const { return (next_ - data_) * 8 - held_; }
  // Takes in bits until it holds at least kFilled. It starts so.
  void fill() {
    uint64_t word = 0;
    std::memcpy(&word, next_, sizeof word);
    bits_ |= as_big_endian(word) >> held_;
    next_ += (63 - held_) >> 3;
    held_ |= kFilled;
  }
  // Of the bits that it holds; none gives 0.
  uint64_t peek(int count) const { return bits_ >> 1 >> (63 - count); }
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

// Its readers must be filled, and are left so.
class HuffmanDecoder {
 public:
  // No block is longer.
  static constexpr int64_t kBlockBytes = 256;

  HuffmanDecoder(const HuffmanTable& table, bool is_ac);

  // Absent if the bits are no code.
  std::optional<int> read_dc(BitReader& reader) const {
    const Symbol symbol = next_symbol(reader.peek(HuffmanTable::kLongest));
    if (symbol.length == 0) return {};
    reader.skip(symbol.length);
    const int size = symbol.value, bits = static_cast<int>(reader.peek(size));
    reader.skip(size);
    reader.fill();
    // Negative numbers are those that start with a zero.
    const int all = (1 << size) - 1;
    return bits - (2 * bits <= all ? all : 0);
  }

  // Passes over the rest of a block. False if the bits are no code.
  bool skip_ac(BitReader& reader) const {
    for (int place = 1; place < kPlaces;) {
      unsigned leap = leaps_[reader.peek(kLeapBits)];
      while (place + (leap >> kPlacesShift) < kPlaces) {
        place += static_cast<int>(leap >> kPlacesShift);
        reader.skip(static_cast<int>(leap % (1 << kPlacesShift)));
        // Enough bits are left for this, so it need not wait for the filling.
        leap = leaps_[reader.peek(kLeapBits)];
        reader.fill();
      }
      // A block that is full has no code for its end, so then the leap has gone too far.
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
    uint8_t length;  // Of its code; 0 for none.
    uint8_t value;
  };

  static constexpr int kPlaces = 64;
  static constexpr int kShortBits = 8;
  // A leap passes all the coefficients whose codes lie within so many bits. It is the sum of their
  // bits, their places in the block shifted left, and kEndsBlock if they end with the code for
  // that.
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
