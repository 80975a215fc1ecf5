#include "kernels/nn/product_loops.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <algorithm>
#include <utility>

#include "kernels/nn/vector_math.h"

namespace sluice::dense {
namespace {

// Vectors are passed by reference, since functions for different instruction sets would pass them
// by value in different ways.
template <int kWidth>
struct FloatItems : Lanes<kWidth> {
  using Vector = typename Lanes<kWidth>::Vector;
  static constexpr int kDepth = 1;

  static void add_product(Vector& sum, const float* a, const Vector& b) { sum += *a * b; }
  // Each reads the items of one vector, with zeros for the floats past `count` and a null row.
  static void along(Vector& to, const float* from, int64_t count) {
    Lanes<kWidth>::load(to, from, count);
  }
  static void across(Vector& to, const float* row, const float* /*next*/, int64_t count) {
    Lanes<kWidth>::load(to, row, count);
  }
};

#if defined(__x86_64__)
#define SLUICE_BFLOAT16 gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,fma")

struct PairItems : Lanes<16> {
  static constexpr int kDepth = 2;

  [[SLUICE_BFLOAT16]] static void add_product(Vector& sum, const float* a, const Vector& b) {
    sum = _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(_mm512_set1_ps(*a)),
                           reinterpret_cast<__m512bh>(b));
  }
  [[SLUICE_BFLOAT16]] static void along(Vector& to, const float* from, int64_t count) {
    Vector low, high{};
    load(low, from, count);
    if (count > kLanes) load(high, from + kLanes, count - kLanes);
    to = reinterpret_cast<Vector>(_mm512_cvtne2ps_pbh(high, low));
  }
  [[SLUICE_BFLOAT16]] static void across(Vector& to, const float* row, const float* next,
                                         int64_t count) {
    using Halves = uint16_t __attribute__((vector_size(64)));
    Vector low, high{};
    load(low, row, count);
    if (next != nullptr) load(high, next, count);
    const auto both = reinterpret_cast<Halves>(_mm512_cvtne2ps_pbh(high, low));
    to = reinterpret_cast<Vector>(
        __builtin_shufflevector(both, both, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23,
                                8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31));
  }
};

struct WithBfloat16 {
  template <auto kLoop, class Job>
  [[SLUICE_BFLOAT16, gnu::flatten]] static void run(const Job* job) {
    kLoop(job);
  }
};
#undef SLUICE_BFLOAT16
#endif

template <int kLanes>
struct WithLanes {
  template <auto kLoop, class Job>
  static void run(const Job* job) {
    run_with_lanes<kLanes, kLoop>(job);
  }
};

template <class Items, int kRows, int kVectors>
void multiply_patch(const Patch* job) {
  using Vector = typename Items::Vector;
  constexpr int64_t kLanes = Items::kLanes, kLineItems = 16;
  const Patch& p = *job;
  Vector sums[kRows][kVectors] = {};
  const float* rows[kRows];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) rows[i] = p.a + i * p.a_down;
  const int64_t along = p.a_along, stride = p.b_stride, ahead = p.a_ahead, end = p.depth * along;
  const float *b = p.b, *later = p.later;
  const int64_t lines = p.later_lines;
  for (int64_t k = 0, place = 0; k != end;) {
    const int64_t line_end = ahead == 0 && lines == 0 ? end : std::min(end, k + kLineItems * along);
    for (int64_t i = 0; i < lines; ++i, later += kLineItems) __builtin_prefetch(later, 0, 2);
    if (ahead != 0) {
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) __builtin_prefetch(rows[i] + k + ahead);
    }
    for (; k != line_end; k += along, place += stride) {
      Vector factors[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) factors[j] = Items::at(b + place + j * kLanes);
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) Items::add_product(sums[i][j], rows[i] + k, factors[j]);
      }
    }
  }
  float* const out = p.out;
  const float* const bias = p.bias;
  const int64_t out_stride = p.out_stride, columns = p.columns;
  const bool add = p.add, relu = p.relu;
#pragma GCC unroll 4
  for (int j = 0; j < kVectors; ++j) {
    const int64_t count = j + 1 < kVectors ? kLanes : columns - j * kLanes;
    Vector shift{};
    if (bias != nullptr) Items::load(shift, bias + j * kLanes, count);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      float* to = out + i * out_stride + j * kLanes;
      Vector sum = sums[i][j] + shift;
      if (add) {
        Vector before;
        Items::load(before, to, count);
        sum += before;
      }
      if (relu) sum = sum < 0 ? Vector{} : sum;
      Items::store(to, sum, count);
    }
  }
}

template <class Items>
void pack_across(const Packing* job) {
  const Packing p = *job;
  for (int64_t i = 0; i < p.rows; i += Items::kDepth) {
    const float* row = p.from + i * p.from_stride;
    float* to = p.to + i / Items::kDepth * p.to_stride;
    for (int64_t j = 0; j < p.columns; j += Items::kLanes) {
      typename Items::Vector items;
      Items::across(items, row + j, i + 1 < p.rows ? row + p.from_stride + j : nullptr,
                    p.columns - j);
      Items::at(to + j) = items;
    }
  }
}

template <class Items>
void pack_along(const Packing* job) {
  const Packing p = *job;
  for (int64_t i = 0; i < p.rows; ++i) {
    for (int64_t j = 0; j * Items::kDepth < p.columns; j += Items::kLanes) {
      typename Items::Vector items;
      Items::along(items, p.from + i * p.from_stride + j * Items::kDepth,
                   p.columns - j * Items::kDepth);
      Items::at(p.to + i * p.to_stride + j) = items;
    }
  }
}

template <class Items, bool kPads>
void pack_turned(const Packing* job) {
  using Vector = typename Items::Vector;
  constexpr int kLanes = Items::kLanes, kDepth = Items::kDepth;
  const Packing p = *job;
  const int64_t items = (p.columns + kDepth - 1) / kDepth;
  for (int64_t i = 0; i < p.rows; i += kLanes) {
    for (int64_t j = 0; j < items; j += kLanes) {
      const float* from = p.from + i * p.from_stride + j * kDepth;
      float* to = p.to + j * p.to_stride + i;
      const auto turn = [&](int64_t rows, int64_t columns) {
        Vector square[kLanes];
#pragma GCC unroll 16
        for (int n = 0; n < kLanes; ++n) {
          square[n] = Vector{};
          if (n < rows) Items::along(square[n], from + n * p.from_stride, columns);
        }
        Items::transpose(square);
#pragma GCC unroll 16
        for (int n = 0; n < kLanes; ++n) {
          if (n * kDepth < columns)
            Items::store(to + n * p.to_stride, square[n], kPads ? kLanes : rows);
        }
      };
      const int64_t rows = p.rows - i, columns = p.columns - j * kDepth;
      if (rows >= kLanes && columns >= kLanes * kDepth) {
        turn(kLanes, kLanes * kDepth);
      } else {
        turn(rows, columns);
      }
    }
  }
}

template <class Items, int kRows, int kColumns>
void add_dots(const Dots& p, int64_t row, int64_t column) {
  using Vector = typename Items::Vector;
  Vector sums[kRows][kColumns] = {};
  const auto step = [&](int64_t k, int64_t count) {
    Vector a[kRows], b;
#pragma GCC unroll 3
    for (int i = 0; i < kRows; ++i) Items::load(a[i], p.a + (row + i) * p.a_stride + k, count);
#pragma GCC unroll 8
    for (int j = 0; j < kColumns; ++j) {
      Items::load(b, p.b + (column + j) * p.b_stride + k, count);
#pragma GCC unroll 3
      for (int i = 0; i < kRows; ++i) sums[i][j] += a[i] * b;
    }
  };
  int64_t k = 0;
  for (; k + Items::kLanes <= p.size.depth; k += Items::kLanes) step(k, Items::kLanes);
  if (k < p.size.depth) step(k, p.size.depth - k);
#pragma GCC unroll 24
  for (int n = 0; n < kRows * kColumns; ++n) {
    float& out = p.out[(row + n / kColumns) * p.out_down + (column + n % kColumns) * p.out_across];
    out = Items::sum(sums[n / kColumns][n % kColumns]) + (p.add ? out : 0);
  }
}

template <class Items, int kColumns>
void add_dots(const Dots& p, int64_t column) {
  int64_t row = 0;
  for (; row + 3 <= p.size.rows; row += 3) add_dots<Items, 3, kColumns>(p, row, column);
  if (p.size.rows - row == 2) add_dots<Items, 2, kColumns>(p, row, column);
  if (p.size.rows - row == 1) add_dots<Items, 1, kColumns>(p, row, column);
}

template <class Items>
void multiply_dots(const Dots* job) {
  constexpr int kColumns = Items::kLanes == 16 ? 8 : 4;
  const Dots p = *job;
  int64_t column = 0;
  for (; column + kColumns <= p.size.columns; column += kColumns)
    add_dots<Items, kColumns>(p, column);
  for (; column < p.size.columns; ++column) add_dots<Items, 1>(p, column);
}

template <class Items, class With, int kVectors>
ProductLoops loops_of() {
  using Floats = FloatItems<Items::kLanes>;
  using Exactly = WithLanes<Items::kLanes>;
  ProductLoops loops{
      .lanes = Items::kLanes,
      .vectors = kVectors,
      .item_depth = Items::kDepth,
      .pack_across = With::template run<pack_across<Items>, Packing>,
      .pack_along = With::template run<pack_along<Items>, Packing>,
      .pack_turned = With::template run<pack_turned<Items, true>, Packing>,
      .transpose = Exactly::template run<pack_turned<Floats, false>, Packing>,
      .dots = Exactly::template run<multiply_dots<Floats>, Dots>,
  };
  [&]<int... kN>(std::integer_sequence<int, kN...>) {
    ((loops.patch[kN / kVectors][kN % kVectors] =
          With::template run<multiply_patch<Items, kN / kVectors + 1, kN % kVectors + 1>, Patch>),
     ...);
  }(std::make_integer_sequence<int, ProductLoops::kMostRows * kVectors>());
  return loops;
}

// A patch leaves room in the registers for a row of b and an item of a.
ProductLoops float_loops() {
#if defined(__x86_64__)
  const int bits = vector_width().instruction_bits;
  if (bits == 512) return loops_of<FloatItems<16>, WithLanes<16>, 4>();
  if (bits == 256) return loops_of<FloatItems<8>, WithLanes<8>, 2>();
  return loops_of<FloatItems<4>, WithLanes<4>, 2>();
#else
  return loops_of<FloatItems<4>, WithLanes<4>, 4>();
#endif
}

}  // namespace

const ProductLoops& product_loops([[maybe_unused]] bool bfloat16) {
#if defined(__x86_64__)
  if (bfloat16) {
    static const ProductLoops kPairs = loops_of<PairItems, WithBfloat16, 4>();
    return kPairs;
  }
#endif
  static const ProductLoops kFloats = float_loops();
  return kFloats;
}

}  // namespace sluice::dense
