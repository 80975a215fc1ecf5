#include "kernels/random/batch.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "kernels/math/vectorize.h"

namespace sluice {
namespace {

#if defined(__x86_64__)

// Each word has a lane of 64 bits, whose upper half multiply() ignores. Compilers do not find that
// instruction by themselves. Vectors go by reference, as instruction sets pass values differently.
struct PhiloxLanes512 {
  using Wide = uint64_t __attribute__((vector_size(64)));
  using Narrow = uint32_t __attribute__((vector_size(32)));
  [[gnu::target("avx512f")]] static void multiply(Wide& x, int64_t factor) {
    x = reinterpret_cast<Wide>(
        _mm512_maskz_mul_epu32(0xFF, reinterpret_cast<__m512i>(x), _mm512_set1_epi64(factor)));
  }
};

struct PhiloxLanes256 {
  using Wide = uint64_t __attribute__((vector_size(32)));
  using Narrow = uint32_t __attribute__((vector_size(16)));
  [[gnu::target("avx2")]] static void multiply(Wide& x, int64_t factor) {
    x = reinterpret_cast<Wide>(
        _mm256_mul_epu32(reinterpret_cast<__m256i>(x), _mm256_set1_epi64x(factor)));
  }
};

// philox(), on several vectors at a time so that their multiplications overlap.
template <class Lanes>
void fill_in_lanes(RandomBatch* batch, uint64_t key, uint64_t first) {
  using Wide = typename Lanes::Wide;
  constexpr int64_t kLanes = sizeof(Wide) / sizeof(uint64_t), kVectors = kLanes / 2;
  Wide places{};
  for (int lane = 0; lane < kLanes; ++lane) places[lane] = lane;
  for (int64_t at = 0; at < RandomBatch::kBlocks; at += kVectors * kLanes) {
    Wide state[kVectors][4];
#pragma GCC unroll 4
    for (int64_t i = 0; i < kVectors; ++i) {
      state[i][0] = places + (first + at + i * kLanes);
      state[i][1] = state[i][0] >> 32;
      state[i][2] = state[i][3] = Wide{};
    }
    uint64_t low = key, high = key >> 32;
#pragma GCC unroll 10
    for (int round = 0; round < 10; ++round) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kVectors; ++i) {
        Wide left = state[i][0], right = state[i][2];
        Lanes::multiply(left, 0xD2511F53);
        Lanes::multiply(right, 0xCD9E8D57);
        state[i][0] = (right >> 32) ^ state[i][1] ^ low;
        state[i][1] = right;
        state[i][2] = (left >> 32) ^ state[i][3] ^ high;
        state[i][3] = left;
      }
      low += 0x9E3779B9;
      high += 0xBB67AE85;
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < 4 * kVectors; ++i) {
      const auto narrow = __builtin_convertvector(state[i / 4][i % 4], typename Lanes::Narrow);
      std::memcpy(&batch->words[i % 4][at + i / 4 * kLanes], &narrow, sizeof(narrow));
    }
  }
}

#endif

// As Random::uniform(), from signed 32-bit numbers, which every instruction set can convert.
double uniform_of_words(uint32_t low, uint32_t high) {
  return static_cast<int32_t>(high ^ 0x80000000U) * 0x1p-32 + 0.5 +
         static_cast<int32_t>(low >> 11) * 0x1p-53;
}

// Of a positive x that is not denormal.
double log_by_series(double x) {
  // x is 2^twos * rest, with rest between sqrt(1/2) and sqrt(2).
  constexpr auto kLeast = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  constexpr uint64_t kFraction = (uint64_t{1} << 52) - 1;
  const uint64_t bits = std::bit_cast<uint64_t>(x) + (std::bit_cast<uint64_t>(1.0) - kLeast);
  const double twos =
      std::bit_cast<double>(bits >> 52 | std::bit_cast<uint64_t>(0x1p52)) - (0x1p52 + 1023);
  const auto rest = std::bit_cast<double>((bits & kFraction) + kLeast);
  // log(rest) is 2 * atanh(ratio).
  const double ratio = (rest - 1) / (rest + 1), square = ratio * ratio;
  double sum = 1.0 / 19;
#pragma GCC unroll 9
  for (int power = 17; power > 0; power -= 2) sum = sum * square + 1.0 / power;
  return twos * std::numbers::ln2 + 2 * ratio * sum;
}

// cos(2 * pi * turns), for turns in [0, 1], as the sine of an angle within a quarter turn of 0.
double cos_by_series(double turns) {
  const double angle = 2 * std::numbers::pi * (std::abs(turns - 0.5) - 0.25);
  const double square = angle * angle;
  double sum = 1, term = 1;
#pragma GCC unroll 9
  for (int power = 19; power > 1; power -= 2) {
    term *= -power * (power - 1);
    sum = sum * square + term;
  }
  return angle * sum * (1 / term);
}

void transform_to_normal(const RandomBatch* batch, double* out) {
  const uint32_t *a = batch->words[0].data(), *b = batch->words[1].data();
  const uint32_t *c = batch->words[2].data(), *d = batch->words[3].data();
#pragma omp simd
  for (int64_t i = 0; i < RandomBatch::kBlocks; ++i) {
    const double radius = std::sqrt(-2 * log_by_series(1 - uniform_of_words(a[i], b[i])));
    out[i] = radius * cos_by_series(uniform_of_words(c[i], d[i]));
  }
}

}  // namespace

void RandomBatch::fill(RandomKey key, uint64_t first) {
#if defined(__x86_64__)
  const int bits = vector_width().instruction_bits;
  if (bits == 512) return with_avx512<fill_in_lanes<PhiloxLanes512>, void>(this, key.bits(), first);
  if (bits == 256) return with_avx2<fill_in_lanes<PhiloxLanes256>, void>(this, key.bits(), first);
#endif
  for (int64_t i = 0; i < kBlocks; ++i) {
    const auto [a, b, c, d] = key.block(first + i);
    words[0][i] = a;
    words[1][i] = b;
    words[2][i] = c;
    words[3][i] = d;
  }
}

void RandomBatch::to_normal(std::array<double, kBlocks>& out) const {
  vectorized<&transform_to_normal>()(this, out.data());
}

}  // namespace sluice
