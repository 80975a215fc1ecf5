// The product of 8-bit matrices, exact in INT32. A word of 32 bits holds a factor's neighbours in
// depth, which one instruction multiplies and adds: four bytes, or else two halves.
//
// The bytes of a must be unsigned and those of b signed, so a factor of the other kind is moved by
// 128, as its zero point is. Zero points are taken out at the end:
//   sum((a - az) (b - bz)) = sum(a b) - az sum(b) - bz sum(a - az)
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/nn/common.h"
#include "kernels/nn/product.h"
#include "kernels/nn/register_tile.h"
#include "tensor/constant.h"

namespace sluice::dense {
namespace {

constexpr int kIntegerRows = 6;

// Sums wrap, so they are unsigned here.
template <int kLanes>
struct Words {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef uint32_t Vector __attribute__((vector_size(kLanes * 4)));
};

#if defined(__x86_64__)
// Inline assembly, because the VNNI intrinsic cannot be inlined into code compiled for plain
// AVX-512.
[[gnu::target("avx512f")]] inline void add_fours(Words<16>::Vector& sum, uint32_t a,
                                                 const Words<16>::Vector& b) {
  auto total = reinterpret_cast<__m512i>(sum);
  asm("vpdpbusd %2, %1, %0"
      : "+v"(total)
      : "v"(_mm512_set1_epi32(static_cast<int>(a))), "v"(reinterpret_cast<__m512i>(b)));
  sum = reinterpret_cast<Words<16>::Vector>(total);
}

[[gnu::target("avx2")]] inline void add_pairs(Words<8>::Vector& sum, uint32_t a,
                                              const Words<8>::Vector& b) {
  sum += reinterpret_cast<Words<8>::Vector>(
      _mm256_madd_epi16(_mm256_set1_epi32(static_cast<int>(a)), reinterpret_cast<__m256i>(b)));
}
#endif

inline void add_pairs(Words<4>::Vector& sum, uint32_t a, const Words<4>::Vector& b) {
  for (int i = 0; i < 4; ++i) {
    sum[i] += static_cast<int16_t>(a) * static_cast<int16_t>(b[i]) +
              static_cast<int16_t>(a >> 16) * static_cast<int16_t>(b[i] >> 16);
  }
}

struct IntegerForm {
  constexpr int per_word() const { return lanes == 16 ? 4 : 2; }
  constexpr int vectors() const { return lanes == 16 ? 4 : 2; }
  constexpr int64_t panel() const { return lanes * vectors(); }

  int64_t lanes;
};

struct IntegerTile {
  template <int kLanes>
  void run() const {
    for (int64_t column = tile.column; column < tile.column + tile.columns;
         column += IntegerForm{kLanes}.panel()) {
      int64_t row = 0;
      for (; row + kIntegerRows <= tile.rows; row += kIntegerRows)
        run_patch<kLanes, kIntegerRows>(row, column);
      for (; row + 2 <= tile.rows; row += 2) run_patch<kLanes, 2>(row, column);
      if (row < tile.rows) run_patch<kLanes, 1>(row, column);
    }
  }

  template <int kLanes, int kRows>
  void run_patch(int64_t row, int64_t column) const {
    using Vector = typename Words<kLanes>::Vector;
    constexpr int kVectors = IntegerForm{kLanes}.vectors();
    Vector sums[kRows][kVectors] = {};
    const auto load = [](Vector(&to)[kVectors], const uint32_t* from) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) std::memcpy(&to[j], from + j * kLanes, sizeof(Vector));
    };
    Vector right[kVectors], zeros[kVectors];
    const uint32_t* panel = b + column * (words + 1);
    const uint32_t* left = a + row * words;
    for (int64_t k = 0; k < words; ++k, panel += IntegerForm{kLanes}.panel()) {
      load(right, panel);
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) {
          if constexpr (kLanes == 16) {
            add_fours(sums[i][j], left[i * words + k], right[j]);
          } else {
            add_pairs(sums[i][j], left[i * words + k], right[j]);
          }
        }
      }
    }
    load(right, panel);
    load(zeros, b_zeros + column);
    const int64_t count = std::min(IntegerForm{kLanes}.panel(), columns - column);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      Vector exact[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        exact[j] = sums[i][j] - right[j] * a_zero - zeros[j] * a_sums[row + i];
      }
      int32_t* to = out + (tile.row + row + i) * columns + column;
      count == IntegerForm{kLanes}.panel() ? std::memcpy(to, exact, sizeof(exact))
                                           : std::memcpy(to, exact, count * sizeof(int32_t));
    }
  }

  Tile tile;
  int64_t words, columns;
  uint32_t a_zero;
  const uint32_t *a, *a_sums;  // Of the tile's rows.
  const uint32_t *b, *b_zeros;
  int32_t* out;
};

// A tensor's bytes as numbers of the type T, offset by 128 if their signedness differs from T's.
template <class T>
struct BytesAs {
  explicit BytesAs(const Tensor& tensor)
      : bytes(elements<uint8_t>(tensor)), flip(tensor.dtype() == kDTypeOf<T> ? 0 : 128) {}
  int operator[](int64_t i) const { return static_cast<T>(bytes[i] ^ flip); }

  const uint8_t* bytes;
  uint8_t flip;
};

// As [panel, word, the panel's columns], with each column's sum as one more word.
Tensor packed_words(const Tensor& b, IntegerForm form) {
  const int64_t depth = b.shape()[0], columns = b.shape()[1], panel = form.panel();
  const int64_t words = ceil_div(depth, form.per_word()), bits = 32 / form.per_word();
  Tensor packed = Tensor::zeros(DType::kInt32, {round_up(columns, panel), words + 1});
  const BytesAs<int8_t> from(b);
  for (int64_t first = 0; first < columns; first += panel) {
    uint32_t* const to = writable_elements<uint32_t>(packed) + first * (words + 1);
    for (int64_t k = 0; k < depth; ++k) {
      uint32_t* const word = to + k / form.per_word() * panel;
      const int64_t shift = k % form.per_word() * bits;
      for (int64_t j = 0; j < std::min(panel, columns - first); ++j) {
        const auto number = static_cast<uint32_t>(from[k * columns + first + j]);
        word[j] |= (number & ((1U << bits) - 1)) << shift;
        to[words * panel + j] += number;
      }
    }
  }
  return packed;
}

// Some rows of a in words, and the sum of each without the zero point.
struct WordRows {
  template <class Part>
  void load(const BytesAs<uint8_t>& a, int zero, const Tile& tile, int64_t depth) {
    const int64_t count = ceil_div(depth * sizeof(Part), 4);
    words.assign(tile.rows * count, 0);
    sums.resize(tile.rows);
    with_vectors<float>([&] {
      for (int64_t row = 0; row < tile.rows; ++row) {
        const uint8_t *from = a.bytes + (tile.row + row) * depth, flip = a.flip;
        auto* to = reinterpret_cast<std::byte*>(words.data() + row * count);
        const int64_t length = depth;
        uint32_t sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t k = 0; k < length; ++k) {
          const auto part = static_cast<Part>(from[k] ^ flip);
          std::memcpy(to + k * sizeof(Part), &part, sizeof(Part));
          sum += part;
        }
        sums[row] = sum - static_cast<uint32_t>(zero * depth);
      }
    });
  }

  std::vector<uint32_t> words, sums;
};

Shape integer_product_shape(std::span<const Type> args) {
  for (const size_t factor : {0, 1}) {
    const DType dtype = args[factor].dtype();
    if (!is_integer(dtype) || element_bytes(dtype) != 1 || args[factor + 2].dtype() != dtype) {
      fail("each factor must be UINT8 or INT8, as its zero point is");
    }
  }
  const Shape &a = args[0].shape(), &b = args[1].shape();
  if (a.rank() == 0 || b.rank() != 2 || !sizes_match(a[a.rank() - 1], b[0])) {
    fail("cannot multiply {} by {}, which must be a matrix", to_string(a), to_string(b));
  }
  expect_shape("a_zero", args[2].shape(), {});
  if (!args[3].is_scalar()) expect_shape("b_zero", args[3].shape(), {b[1]});
  return splice(a, a.rank() - 1, a.rank(), {b[1]});
}

void compute_matmul_integer(KernelContext& c) {
  constexpr int64_t kBandRows = int64_t{8} * kIntegerRows;
  std::vector<Type> types;
  types.reserve(c.arg_count());
  for (int i = 0; i < c.arg_count(); ++i) types.emplace_back(c.arg(i).dtype(), c.arg(i).shape());
  Tensor y = c.allocate(DType::kInt32, integer_product_shape(types));
  if (y.count() == 0) return c.set(0, std::move(y));
  const BytesAs<uint8_t> a(c.arg(0));
  const Tensor& b = c.arg(1);
  const int64_t depth = b.shape()[0], columns = b.shape()[1];
  const IntegerForm form{lanes_for(has_byte_products() ? 16 : 8)};
  const Tensor packed = prepared(b, "words", [&] { return packed_words(b, form); });
  const int a_zero = BytesAs<uint8_t>(c.arg(2))[0];
  const BytesAs<int8_t> b_zero(c.arg(3));
  const bool has_one_zero = types[3].is_scalar();
  std::vector<uint32_t> b_zeros(round_up(columns, form.panel()));
  for (int64_t j = 0; j < columns; ++j) b_zeros[j] = b_zero[has_one_zero ? 0 : j];
  int32_t* const out = writable_elements<int32_t>(y);
  const Tiling tiling({y.count() / columns, columns, depth}, c.host().workers());
  run_pieces(c.host(), tiling.count(), tiling.work(), [&](int64_t piece, Workspace& workspace) {
    auto& rows = workspace.get<WordRows>();
    const Tile whole = tiling[piece];
    for (Tile band = whole; band.row < whole.row + whole.rows; band.row += kBandRows) {
      band.rows = std::min(kBandRows, whole.row + whole.rows - band.row);
      form.per_word() == 4 ? rows.load<uint8_t>(a, a_zero, band, depth)
                           : rows.load<uint16_t>(a, a_zero, band, depth);
      run_natively(IntegerTile{band, ceil_div(depth, form.per_word()), columns,
                               static_cast<uint32_t>(a_zero), rows.words.data(), rows.sums.data(),
                               elements<uint32_t>(packed), b_zeros.data(), out},
                   form.lanes);
    }
  });
  c.set(0, std::move(y));
}

}  // namespace

void add_matmul_integer_kernel(Registry& registry) {
  registry.add({
      .name = "matmul_integer",
      .doc = "(a - a_zero) times the matrix (b - b_zero), as INT32, for UINT8 or INT8 factors. "
             "`a_zero` is a scalar; `b_zero` is a scalar or a vector.",
      .args = {{"a", Role::kTensor},
               {"b", Role::kTensor},
               {"a_zero", Role::kTensor},
               {"b_zero", Role::kTensor}},
      .infer = [](const InferContext& c) -> std::vector<Type> {
        return {{DType::kInt32, integer_product_shape(c.args)}};
      },
      .compute = compute_matmul_integer,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
}

}  // namespace sluice::dense
