#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

namespace sluice {

// The 64-bit XXH3 hash of everything added, however it was cut into pieces.
class Hasher {
 public:
  Hasher();
  ~Hasher();

  void add(std::string_view bytes);
  void add(int64_t number) { add({reinterpret_cast<const char*>(&number), sizeof(number)}); }
  uint64_t digest() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// 128-bit XXH3, wide enough to identify the bytes without comparing them.
std::array<uint64_t, 2> hash128(std::string_view bytes, uint64_t seed);

// For hash tables. The hash values may change in any release.
uint64_t hash64(std::string_view bytes, uint64_t seed);
uint64_t hash64(uint64_t number, uint64_t seed);

// XXH64 with the seed 0.
uint64_t xxh64(std::string_view bytes);

}  // namespace sluice
