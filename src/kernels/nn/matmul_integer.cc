// The product of 8-bit matrices, exact in INT32. Both factors are widened to pairs of 16 bits that
// are neighbours in depth, which one instruction multiplies and adds.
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

template <int kLanes>
struct PairSums {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef uint32_t Vector __attribute__((vector_size(kLanes * 4), aligned(4), may_alias));
};

#if defined(__x86_64__)
[[gnu::target("avx512f,avx512bw")]] inline void add_pairs(PairSums<16>::Vector& sum, uint32_t a,
                                                          const PairSums<16>::Vector& b) {
  sum += reinterpret_cast<PairSums<16>::Vector>(
      _mm512_madd_epi16(_mm512_set1_epi32(static_cast<int>(a)), reinterpret_cast<__m512i>(b)));
}

[[gnu::target("avx2")]] inline void add_pairs(PairSums<8>::Vector& sum, uint32_t a,
                                              const PairSums<8>::Vector& b) {
  sum += reinterpret_cast<PairSums<8>::Vector>(
      _mm256_madd_epi16(_mm256_set1_epi32(static_cast<int>(a)), reinterpret_cast<__m256i>(b)));
}
#endif

inline void add_pairs(PairSums<4>::Vector& sum, uint32_t a, const PairSums<4>::Vector& b) {
  for (int i = 0; i < 4; ++i) {
    sum[i] += static_cast<int16_t>(a) * static_cast<int16_t>(b[i]) +
              static_cast<int16_t>(a >> 16) * static_cast<int16_t>(b[i] >> 16);
  }
}

// Sums wrap, so they are unsigned here.
struct IntegerTile {
  template <int kLanes>
  void run() const {
    for (int64_t column = tile.column; column < tile.column + tile.columns;
         column += int64_t{2} * kLanes) {
      int64_t row = 0;
      for (; row + kIntegerRows <= tile.rows; row += kIntegerRows)
        run_patch<kLanes, kIntegerRows>(row, column);
      for (; row + 2 <= tile.rows; row += 2) run_patch<kLanes, 2>(row, column);
      if (row < tile.rows) run_patch<kLanes, 1>(row, column);
    }
  }

  template <int kLanes, int kRows>
  void run_patch(int64_t row, int64_t column) const {
    using Vector = typename PairSums<kLanes>::Vector;
    Vector sums[kRows][2] = {};
    const auto* panel = reinterpret_cast<const Vector*>(b + column * pairs);
    const int16_t* left = a + 2 * row * pairs;
    for (int64_t k = 0; k < pairs; ++k) {
      const Vector first = panel[2 * k], second = panel[2 * k + 1];
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        uint32_t pair = 0;
        std::memcpy(&pair, left + 2 * (i * pairs + k), sizeof(pair));
        add_pairs(sums[i][0], pair, first);
        add_pairs(sums[i][1], pair, second);
      }
    }
    const auto* zeros = reinterpret_cast<const Vector*>(b_zeros + column);
    const int64_t count = std::min<int64_t>(int64_t{2} * kLanes, columns - column);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const Vector both[] = {sums[i][0] - zeros[0] * a_sums[row + i],
                             sums[i][1] - zeros[1] * a_sums[row + i]};
      int32_t* to = out + (tile.row + row + i) * columns + column;
      count == int64_t{2} * kLanes ? std::memcpy(to, both, sizeof(both))
                                   : std::memcpy(to, both, count * sizeof(int32_t));
    }
  }

  Tile tile;
  int64_t pairs, columns;
  const int16_t* a;  // The tile's rows.
  const uint32_t *a_sums, *b, *b_zeros;
  int32_t* out;
};

template <class Visit>
void visit_bytes(const Tensor& bytes, const Visit& visit) {
  bytes.dtype() == DType::kInt8 ? visit(elements<int8_t>(bytes)) : visit(elements<uint8_t>(bytes));
}

// As [panel, pair, the panel's columns].
Tensor packed_pairs(const Tensor& b, int64_t panel) {
  const int64_t depth = b.shape()[0], columns = b.shape()[1], pairs = ceil_div(depth, 2);
  Tensor packed = Tensor::zeros(DType::kInt32, {round_up(columns, panel), pairs});
  uint32_t* const to = writable_elements<uint32_t>(packed);
  visit_bytes(b, [&](const auto* from) {
    for (int64_t first = 0; first < columns; first += panel) {
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t j = 0; j < std::min(panel, columns - first); ++j) {
          const auto half =
              static_cast<uint16_t>(static_cast<int16_t>(from[k * columns + first + j]));
          to[first * pairs + k / 2 * panel + j] |= uint32_t{half} << (k % 2 * 16);
        }
      }
    }
  });
  return packed;
}

// Some rows of a without their zero point, and the sum of each.
struct CentredRows {
  void load(const Tensor& a, int zero, const Tile& tile, int64_t depth) {
    halves.resize(tile.rows * round_up(depth, 2));
    sums.resize(tile.rows);
    visit_bytes(a, [&](const auto* from) {
      with_vectors<float>([&] {
        for (int64_t row = 0; row < tile.rows; ++row) {
          const auto* own = from + (tile.row + row) * depth;
          int16_t* to = halves.data() + row * round_up(depth, 2);
          uint32_t sum = 0;
#pragma omp simd reduction(+ : sum)
          for (int64_t k = 0; k < depth; ++k) {
            to[k] = static_cast<int16_t>(own[k] - zero);
            sum += own[k] - zero;
          }
          if (depth % 2 == 1) to[depth] = 0;
          sums[row] = sum;
        }
      });
    });
  }

  std::vector<int16_t> halves;
  std::vector<uint32_t> sums;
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
  constexpr int64_t kBandRows = 8 * kIntegerRows;
  std::vector<Type> types;
  types.reserve(c.arg_count());
  for (int i = 0; i < c.arg_count(); ++i) types.emplace_back(c.arg(i).dtype(), c.arg(i).shape());
  Tensor y = c.allocate(DType::kInt32, integer_product_shape(types));
  if (y.count() == 0) return c.set(0, std::move(y));
  const Tensor &a = c.arg(0), &b = c.arg(1);
  const int64_t depth = b.shape()[0], columns = b.shape()[1], lanes = lanes_for(16);
  const Tensor packed = prepared(b, "pairs", [&] { return packed_pairs(b, 2 * lanes); });
  std::vector<uint32_t> b_zeros(round_up(columns, 2 * lanes));
  visit_bytes(c.arg(3), [&](const auto* zeros) {
    for (int64_t j = 0; j < columns; ++j) b_zeros[j] = int{zeros[types[3].is_scalar() ? 0 : j]};
  });
  const auto a_zero = static_cast<int>(c.integer(2));
  int32_t* const out = writable_elements<int32_t>(y);
  const Tiling tiling({y.count() / columns, columns, depth}, c.host().workers());
  run_pieces(c.host(), tiling.count(), tiling.work(), [&](int64_t piece, Workspace& workspace) {
    auto& rows = workspace.get<CentredRows>();
    const Tile whole = tiling[piece];
    for (Tile band = whole; band.row < whole.row + whole.rows; band.row += kBandRows) {
      band.rows = std::min(kBandRows, whole.row + whole.rows - band.row);
      rows.load(a, a_zero, band, depth);
      run_natively(IntegerTile{band, ceil_div(depth, 2), columns, rows.halves.data(),
                               rows.sums.data(), elements<uint32_t>(packed), b_zeros.data(), out},
                   lanes);
    }
  });
  c.set(0, std::move(y));
}

}  // namespace

void add_matmul_integer_kernel(Registry& registry) {
  registry.add({
      .name = "matmul_integer",
      .doc = "(a - a_zero) times the matrix (b - b_zero), as INT32, for UINT8 or INT8 factors. "
             "`a_zero` is a scalar, and `b_zero` one or a vector.",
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
