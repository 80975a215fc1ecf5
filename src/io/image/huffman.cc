#include "io/image/huffman.h"

#include <algorithm>

namespace sluice::image {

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

// A leap within some number of bits is its first coefficient, and a leap within the bits after it.
void HuffmanDecoder::find_leaps(const std::vector<HuffmanCode>& codes) {
  // Those within n bits start at 1 << n.
  std::array<uint16_t, 2 << kLeapBits> within{};
  for (int width = 1; width <= kLeapBits; ++width) {
    for (size_t i = 0; i < codes.size() && codes[i].length <= width; ++i) {
      const unsigned first = leap_over({static_cast<uint8_t>(codes[i].length), symbols_[i]});
      const int spare = width - codes[i].length, rest = spare - (symbols_[i] & 15);
      uint16_t* leaps = &within[(1 << width) + (codes[i].bits << spare)];
      if (first >= kEndsBlock || rest <= 0) {
        std::fill_n(leaps, 1 << spare, first);
        continue;
      }
      const uint16_t* further = &within[1 << rest];
      for (int at = 0; at < 1 << spare; at += 1 << rest) {
        for (int j = 0; j < 1 << rest; ++j) leaps[at + j] = first + further[j];
      }
    }
  }
  std::replace_copy(within.begin() + (1 << kLeapBits), within.end(), leaps_.begin(), uint16_t{0},
                    uint16_t{kNoLeap});
}

}  // namespace sluice::image
