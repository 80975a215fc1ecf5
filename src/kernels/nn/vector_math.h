// What loops over rows of floats need beyond arithmetic. Vectors are passed by reference, since
// functions for different instruction sets would pass them by value in different ways.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <utility>

#include "kernels/nn/lanes.h"

namespace sluice::dense {

// For `count` below the vector's width.
template <class Vector>
void load_part(Vector& to, const float* from, int64_t count) {
  float part[sizeof(Vector) / sizeof(float)] = {};
  std::memcpy(part, from, count * sizeof(float));
  std::memcpy(&to, part, sizeof(Vector));
}

template <class Vector>
void store_part(float* to, const Vector& from, int64_t count) {
  const Vector copy = from;
  std::memcpy(to, &copy, count * sizeof(float));
}

#if defined(__x86_64__)
[[gnu::target("avx512f")]] inline void load_part(__m512& to, const float* from, int64_t count) {
  to = _mm512_maskz_loadu_ps((1U << count) - 1, from);
}
[[gnu::target("avx512f")]] inline void store_part(float* to, const __m512& from, int64_t count) {
  _mm512_mask_storeu_ps(to, (1U << count) - 1, from);
}
[[gnu::target("avx2")]] inline void load_part(__m256& to, const float* from, int64_t count) {
  const __m256i places = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  to = _mm256_maskload_ps(from,
                          _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)), places));
}
[[gnu::target("avx2")]] inline void store_part(float* to, const __m256& from, int64_t count) {
  const __m256i places = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  _mm256_maskstore_ps(to, _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)), places),
                      from);
}
#endif

template <int kWidth>
struct VectorTypes {
  // NOLINTBEGIN(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef float Vector __attribute__((vector_size(kWidth * sizeof(float))));
  typedef int32_t Bits __attribute__((vector_size(kWidth * sizeof(float))));
  // NOLINTEND(modernize-use-using)
};

// Use it only under run_with_lanes() or with_lanes().
template <int kWidth>
struct Lanes : Floats<kWidth> {
  static constexpr int kLanes = kWidth;
  using Vector = typename VectorTypes<kWidth>::Vector;
  using Bits = typename VectorTypes<kWidth>::Bits;
  using Floats<kWidth>::at;
  using Places = std::make_integer_sequence<int, kWidth>;

  // Loads at most `count` floats, and zeroes the other lanes.
  static void load(Vector& to, const float* from, int64_t count) {
    if (count >= kLanes) {
      to = at(from);
    } else {
      load_part(to, from, count);
    }
  }

  static void store(float* to, const Vector& from, int64_t count) {
    if (count >= kLanes) {
      at(to) = from;
    } else {
      store_part(to, from, count);
    }
  }

  // Sets the lanes from `count` on.
  static void fill_rest(Vector& x, int64_t count, float value) {
    if (count >= kLanes) return;
    [&]<int... kI>(std::integer_sequence<int, kI...>) {
      x = Bits{kI...} < static_cast<int32_t>(count) ? x : Vector{} + value;
    }(Places());
  }

  // Sets each of the first `count` lanes whose flag equals `wanted`.
  static void replace_where(Vector& x, const uint8_t* flags, int64_t count, bool wanted,
                            float value) {
    uint8_t bytes[kWidth] = {};
    count >= kLanes ? std::memcpy(bytes, flags, kLanes) : std::memcpy(bytes, flags, count);
    int32_t words[kWidth];
#pragma omp simd
    for (int i = 0; i < kLanes; ++i) words[i] = bytes[i];
    Bits widened;
    std::memcpy(&widened, words, sizeof(Bits));
    x = widened == (wanted ? 1 : 0) ? Vector{} + value : x;
  }

  static float sum(const Vector& x) {
    Vector all = x;
    fold<kLanes / 2>(all, [](Vector& a, const Vector& b) { a += b; }, Places());
    return all[0];
  }

  // May ignore NaNs.
  static float largest(const Vector& x) {
    Vector all = x;
    fold<kLanes / 2>(all, [](Vector& a, const Vector& b) { a = a > b ? a : b; }, Places());
    return all[0];
  }

  // Interleaving the two halves of the rows log2(kLanes) times transposes them.
  static void transpose(Vector (&square)[kWidth]) {
#pragma GCC unroll 4
    for (int done = 1; done < kLanes; done *= 2) {
      Vector next[kWidth];
#pragma GCC unroll 8
      for (int i = 0; i < kLanes / 2; ++i) {
        interleave(square[i], square[i + kLanes / 2], next[2 * i], next[2 * i + 1], Places());
      }
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) square[i] = next[i];
    }
  }

  // exp(x) for x <= 0, within 2 ULP. Denormal results become 0, and NaN stays NaN.
  static void exp_of_negative(Vector& x) {
    constexpr float kRounder = 0x1.8p23F;  // Adding it leaves a whole number in the low bits.
    const Vector rounded = x * 0x1.715476p0F + kRounder, twos = rounded - kRounder;
    // Subtracts twos * ln 2 in two steps, of which the first is exact.
    const Vector rest = x - twos * 0x1.62e4p-1F - twos * 0x1.7f7d1cp-20F;
    Vector power = rest * (1.F / 5040) + 1.F / 720;
#pragma GCC unroll 6
    for (const float term : {1.F / 120, 1.F / 24, 1.F / 6, 0.5F, 1.F, 1.F})
      power = power * rest + term;
    const Bits scale = ((reinterpret_cast<Bits>(rounded) + 127) & 255) << 23;
    x = x < -87.3F ? Vector{} : power * reinterpret_cast<Vector>(scale);
  }

 private:
  template <int kStep, class Join, int... kI>
  static void fold(Vector& x, const Join& join, std::integer_sequence<int, kI...> places) {
    const Vector other = __builtin_shufflevector(x, x, (kI ^ kStep)...);
    join(x, other);
    if constexpr (kStep > 1) fold<kStep / 2>(x, join, places);
  }

  template <int... kI>
  static void interleave(const Vector& a, const Vector& b, Vector& low, Vector& high,
                         std::integer_sequence<int, kI...> /*places*/) {
    low = __builtin_shufflevector(a, b, (kI / 2 + kI % 2 * kWidth)...);
    high = __builtin_shufflevector(a, b, (kWidth / 2 + kI / 2 + kI % 2 * kWidth)...);
  }
};

template <auto kLoop, class Job>
[[gnu::flatten]] void run_flattened(const Job* job) {
  kLoop(job);
}

// The CPU must have vectors of that many floats.
template <int kLanes, auto kLoop, class Job>
void run_with_lanes(const Job* job) {
#if defined(__x86_64__)
  if constexpr (kLanes == 16) {
    with_avx512<kLoop, void>(job);
  } else if constexpr (kLanes == 8) {
    with_avx2<kLoop, void>(job);
  } else
#endif
  {
    run_flattened<kLoop>(job);
  }
}

// The interface of Lanes, for one FLOAT64 at a time.
struct DoubleLane {
  static constexpr int kLanes = 1;
  using Vector = double;

  static void load(double& to, const double* from, int64_t /*count*/) { to = *from; }
  static void store(double* to, double from, int64_t /*count*/) { *to = from; }
  static void fill_rest(double& /*x*/, int64_t /*count*/, double /*value*/) {}
  static double sum(double x) { return x; }
  static double largest(double x) { return x; }
  static void exp_of_negative(double& x) { x = std::exp(x); }
};

// Calls body(first, count) for each vector of a row; only the last may be short.
template <class L, class Body>
void for_vectors(int64_t size, const Body& body) {
  int64_t i = 0;
  for (; i + L::kLanes <= size; i += L::kLanes) body(i, L::kLanes);
  if (i < size) body(i, size - i);
}

// A local copy keeps the captures in registers, whatever the loop's stores might alias.
template <class L, class Loop>
void run_loop_in(const Loop* loop) {
  const Loop copy = *loop;
  copy.template operator()<L>();
}

// Runs `[=]<class L>() {...}` with the CPU's widest Lanes, or with DoubleLane if T is double.
template <class T, class Loop>
void with_lanes(const Loop& loop) {
  if constexpr (std::same_as<T, double>) {
    run_loop_in<DoubleLane>(&loop);
  } else {
#if defined(__x86_64__)
    const int bits = vector_width().instruction_bits;
    if (bits == 512) return run_with_lanes<16, run_loop_in<Lanes<16>, Loop>>(&loop);
    if (bits == 256) return run_with_lanes<8, run_loop_in<Lanes<8>, Loop>>(&loop);
#endif
    run_with_lanes<4, run_loop_in<Lanes<4>, Loop>>(&loop);
  }
}

}  // namespace sluice::dense
