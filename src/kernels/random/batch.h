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

  // A standard normal number from each block: Box and Muller's transform of its two draws, to
  // within 1e-14.
  void to_normal(std::array<double, kBlocks>& out) const;

  alignas(64) std::array<std::array<uint32_t, kBlocks>, 4> words;
};

}  // namespace sluice
