// Many blocks of one random sequence at once, in vectors.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/random/generator.h"

namespace sluice {

struct RandomBatch {
  static constexpr int64_t kBlocks = 32;

  // Afterwards words[w][i] is key.block(first + i)[w].
  void fill(RandomKey key, uint64_t first);

  // The value that Random::bits() gives for that draw. Each block holds two draws.
  uint64_t bits(size_t draw) const {
    return uint64_t{words[draw % 2 * 2 + 1][draw / 2]} << 32 | words[draw % 2 * 2][draw / 2];
  }

  // A standard normal number from each block: Box and Muller's transform of its two draws, to
  // within 1e-14.
  void to_normal(std::array<double, kBlocks>& out) const;

  alignas(64) std::array<std::array<uint32_t, kBlocks>, 4> words;
};

}  // namespace sluice
