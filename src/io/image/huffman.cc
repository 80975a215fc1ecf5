#include "io/image/huffman.h"

#include <algorithm>

namespace sluice::image {
namespace {

// `count` is a power of two.
void add_to_each(const uint16_t* from, uint16_t addend, int count, uint16_t* to) {
  using Eight = uint16_t __attribute__((vector_size(16), aligned(2), may_alias));
  if (count < 8) {
    for (int i = 0; i < count; ++i) to[i] = from[i] + addend;
    return;
  }
  for (int i = 0; i < count; i += 8) {
    *reinterpret_cast<Eight*>(to + i) = *reinterpret_cast<const Eight*>(from + i) + addend;
  }
}

}  // namespace

std::vector<HuffmanCode> HuffmanTable::codes() const {
  std::vector<HuffmanCode> all;
  all.reserve(symbols.size());
  uint32_t next = 0;
  for (int length = 1; length <= kLongest; ++length, next *= 2) {
    for (int i = 0; i < counts[length - 1]; ++i) all.push_back({next++, length});
  }
  return all;
}

HuffmanDecoder::HuffmanDecoder(const HuffmanTable& table, bool is_ac) : symbols_(table.symbols) {
  const std::vector<HuffmanCode> codes = table.codes();
  for (size_t i = 0; i < codes.size(); ++i) {
    const auto [bits, length] = codes[i];
    code_ends_[length] = bits + 1;
    symbol_ends_[length] = i + 1;
    if (length > kShortBits) continue;
    const int spare = kShortBits - length;
    std::fill_n(&short_symbols_[bits << spare], 1 << spare,
                Symbol{static_cast<uint8_t>(length), symbols_[i]});
  }
  if (is_ac) find_leaps(codes);
}

HuffmanDecoder::Symbol HuffmanDecoder::long_symbol(uint64_t longest) const {
  for (int length = kShortBits + 1; length <= HuffmanTable::kLongest; ++length) {
    const uint64_t code = longest >> (HuffmanTable::kLongest - length);
    if (code >= code_ends_[length]) continue;
    return {static_cast<uint8_t>(length),
            symbols_[symbol_ends_[length] - (code_ends_[length] - code)]};
  }
  return {};
}

// Builds the table bottom-up: the leap for n bits is the first coefficient's, plus the leap for the
// bits that remain.
void HuffmanDecoder::find_leaps(const std::vector<HuffmanCode>& codes) {
  // The leaps for n bits start at index 1 << n.
  std::array<uint16_t, 2 << kLeapBits> within{};
  for (int width = 1; width <= kLeapBits; ++width) {
    for (size_t i = 0; i < codes.size() && codes[i].length <= width; ++i) {
      const unsigned first = leap_over({static_cast<uint8_t>(codes[i].length), symbols_[i]});
      const int spare = width - codes[i].length, rest = spare - (symbols_[i] & 15);
      uint16_t* leaps = &within[(1 << width) + (codes[i].bits << spare)];
      if (first >= kEndsBlock || rest <= 0) {
        add_to_each(leaps, first, 1 << spare, leaps);
        continue;
      }
      for (int at = 0; at < 1 << spare; at += 1 << rest) {
        add_to_each(&within[1 << rest], first, 1 << rest, leaps + at);
      }
    }
  }
  for (size_t i = 0; i < leaps_.size(); ++i) {
    const uint16_t leap = within[leaps_.size() + i];
    leaps_[i] = leap == 0 ? kNoLeap : leap;
  }
}

}  // namespace sluice::image
