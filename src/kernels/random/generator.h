// Random numbers as a function of the run's seed and explicit keys, never of a thread or a
// schedule. Seeded runs and snapshots depend on the exact bits, so test vectors pin everything in
// this file.
#pragma once

#include <array>
#include <cstdint>

namespace sluice {

class KernelContext;
class ShortCall;

using RandomBlock = std::array<uint32_t, 4>;

// Philox4x32-10, from Salmon and others, "Parallel Random Numbers: As Easy as 1, 2, 3".
inline RandomBlock philox(RandomBlock counter, uint64_t key) {
  auto [a, b, c, d] = counter;
  auto low = static_cast<uint32_t>(key);
  auto high = static_cast<uint32_t>(key >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * a;
    const uint64_t second = uint64_t{0xCD9E8D57} * c;
    a = static_cast<uint32_t>(second >> 32) ^ b ^ low;
    b = static_cast<uint32_t>(second);
    c = static_cast<uint32_t>(first >> 32) ^ d ^ high;
    d = static_cast<uint32_t>(first);
    low += 0x9E3779B9;
    high += 0xBB67AE85;
  }
  return {a, b, c, d};
}

// Names an endless sequence of random blocks, any of which can be computed on its own.
class RandomKey {
 public:
  explicit RandomKey(uint64_t seed) : bits_(seed) {}

  // An unrelated sequence for each `key`. The order of keys matters.
  RandomKey with(int64_t key) const {
    const RandomBlock mixed = philox(counter(key, 1), bits_);
    return RandomKey(uint64_t{mixed[1]} << 32 | mixed[0]);
  }

  RandomBlock block(uint64_t index) const { return philox(counter(index, 0), bits_); }

  // RandomKey(bits()) is the same key.
  uint64_t bits() const { return bits_; }

 private:
  static RandomBlock counter(uint64_t number, uint32_t purpose) {
    return {static_cast<uint32_t>(number), static_cast<uint32_t>(number >> 32), 0, purpose};
  }

  uint64_t bits_;
};

// Derives a key from the run's seed and the kernel's integer arguments from `first` on.
RandomKey random_key(const KernelContext& context, int first);
RandomKey random_key(const ShortCall& call, int first);

// Reads a key's sequence in order, 64 bits a draw.
class Random {
 public:
  // Starts after `skipped` draws.
  explicit Random(RandomKey key, uint64_t skipped = 0)
      : key_(key),
        next_(skipped),
        block_(skipped % 2 == 1 ? key.block(skipped / 2) : RandomBlock{}) {}

  uint64_t bits() {
    const uint64_t word = next_ % 2 * 2;
    if (word == 0) block_ = key_.block(next_ / 2);
    ++next_;
    return uint64_t{block_[word + 1]} << 32 | block_[word];
  }

  // In [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

  // In [0, bound). It takes one draw, for a bias of at most bound / 2^64.
  uint64_t below(uint64_t bound) { return scaled(bits(), bound); }

  static uint64_t scaled(uint64_t draw, uint64_t bound) {
    return static_cast<uint64_t>(static_cast<__uint128_t>(draw) * bound >> 64);
  }

 private:
  RandomKey key_;
  uint64_t next_;
  RandomBlock block_;
};

}  // namespace sluice
