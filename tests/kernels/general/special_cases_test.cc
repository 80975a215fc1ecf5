// Kernels that have a faster way for some arguments, against the plain definitions.
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/random/batch.h"
#include "support/kernel_call.h"

namespace sluice {
namespace {

template <class T>
void expect_powers_as_std_pow(T tolerance) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> bases{Limits::quiet_NaN()};
  for (const T size : {T{0}, T{1}, T{0.1F}, T{7.3F}, T{1e-13F}, T{1e20F}, Limits::infinity()}) {
    bases.insert(bases.end(), {size, -size, size * 3});
  }
  const Tensor x({std::ssize(bases)}, bases);
  for (int quarters = -18; quarters <= 18; ++quarters) {
    const T exponent = static_cast<T>(quarters) / 4;
    const Tensor powers = call("pow", {x, exponent});
    for (size_t i = 0; i < bases.size(); ++i) {
      const T expected = std::pow(bases[i], exponent), actual = powers.values<T>()[i];
      const bool is_near =
          std::isfinite(expected) && std::abs(actual - expected) <= tolerance * std::abs(expected);
      EXPECT_TRUE(std::isnan(expected) ? std::isnan(actual)
                                       : (actual == expected || is_near) &&
                                             std::signbit(actual) == std::signbit(expected))
          << bases[i] << " to the power " << exponent << " is " << expected << ", not " << actual;
    }
  }
}

TEST(SpecialCasesTest, OneExponentGivesWhatStdPowDoes) {
  expect_powers_as_std_pow<float>(3e-7F);
  expect_powers_as_std_pow<double>(1e-15);
}

TEST(SpecialCasesTest, ABatchHoldsTheGeneratorsBlocks) {
  const RandomKey key(0xFEDCBA9876543210);
  for (const uint64_t first : {uint64_t{0}, (uint64_t{1} << 32) - 5}) {
    RandomBatch batch{};
    batch.fill(key, first);
    const auto& [a, b, c, d] = batch.words;
    for (int64_t i = 0; i < RandomBatch::kBlocks; ++i) {
      EXPECT_EQ((RandomBlock{a[i], b[i], c[i], d[i]}), key.block(first + i));
    }
  }
}

TEST(SpecialCasesTest, ABatchIsTransformedExactlyAtTheEndsOfTheRange) {
  const std::array<uint32_t, 5> words{0, 0x40000000, 0x80000000, 0x4AFB0CCC, 0xFFFFFFFF};
  RandomBatch batch{};
  for (int64_t i = 0; i < RandomBatch::kBlocks; ++i) {
    batch.words[0][i] = batch.words[1][i] = words[i % 5];
    batch.words[2][i] = batch.words[3][i] = words[i / 5 % 5];
  }
  std::array<double, RandomBatch::kBlocks> normal{};
  batch.to_normal(normal);
  const auto uniform = [](uint64_t word) {
    return static_cast<double>((word << 32 | word) >> 11) * 0x1p-53;
  };
  for (int64_t i = 0; i < RandomBatch::kBlocks; ++i) {
    const double radius = std::sqrt(-2 * std::log(1 - uniform(batch.words[0][i])));
    EXPECT_NEAR(normal[i], radius * std::cos(2 * std::numbers::pi * uniform(batch.words[2][i])),
                1e-14);
  }
}

TEST(SpecialCasesTest, ManyNormalFloatsAreTheDoublesRounded) {
  const auto draw = [](DType dtype) {
    return call("random_normal", {20'011L, 3L},
                {{"shape", -1}, {"dtype", dtype}, {"mean", 1}, {"scale", 2}});
  };
  const Tensor floats = draw(DType::kFloat32), doubles = draw(DType::kFloat64);
  for (int64_t i = 0; i < floats.count(); ++i) {
    ASSERT_FLOAT_EQ(floats.values<float>()[i], static_cast<float>(doubles.values<double>()[i]));
  }
}

// Seeded runs depend on which word each element takes.
TEST(SpecialCasesTest, DropoutTakesEachWordOfSixteenBlocksInTurn) {
  for (const int64_t count : {1, 64, 100, 128, 1003}) {
    const Tensor kept = call("dropout", {call("fill", {3.0F, count}), 0.25, true});
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t word = RandomKey(0).block(i / 64 * 16 + i % 16)[i / 16 % 4];
      ASSERT_EQ(kept.values<float>()[i], word < 1U << 30 ? 0 : 4) << i << " of " << count;
    }
  }
}

// Small whole numbers, whose sums and products are exact.
Tensor whole_numbers(const Shape& shape) {
  std::vector<float> values(shape.count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 13) - 6;
  return {shape, values};
}

TEST(SpecialCasesTest, SlicesOfAnInnerAxisAreThoseOfTheFirstTransposed) {
  const auto turned = [](const Tensor& x) {
    return call("transpose", {x}, {{"perm", Shape{1, 0, 2}}});
  };
  const Tensor indices({9}, {1L, 0L, 1L, 2L, -2L, 4L, 4L, 0L, 1L});
  for (const int64_t inner : {1, 3}) {
    const Tensor data = whole_numbers({4, 5, inner}), updates = whole_numbers({4, 9, inner});
    EXPECT_EQ(call("gather", {data, indices}, {{"axis", 1}}),
              turned(call("gather", {turned(data), indices})));
    for (const char* how : {"none", "add", "max"}) {
      EXPECT_EQ(call("scatter_slices", {data, indices, updates}, {{"axis", 1}, {"reduction", how}}),
                turned(call("scatter_slices", {turned(data), indices, turned(updates)},
                            {{"reduction", how}})));
    }
  }
  EXPECT_NE(call_error("gather", {whole_numbers({2, 4}), indices}, {{"axis", 1}}), "");
}

TEST(SpecialCasesTest, StacksOfTinyMatricesAndTheirGradientsAreSumsOfProducts) {
  for (int64_t sizes = 0; sizes < 50; ++sizes) {
    const int64_t rows = 1 + sizes / 25 * 2, depth = 1 + sizes / 5 % 5, columns = 1 + sizes % 5;
    const Tensor a = whole_numbers({2, 1, rows, depth}), b = whole_numbers({3, depth, columns});
    const Tensor grad = whole_numbers({2, 3, rows, columns});
    // All with the axes [2, 3, rows, depth, columns].
    const Tensor wide_a = call("reshape", {a, 2L, 1L, rows, depth, 1L});
    const Tensor wide_b = call("reshape", {b, 1L, 3L, 1L, depth, columns});
    const Tensor wide_grad = call("reshape", {grad, 2L, 3L, rows, 1L, columns});
    const auto sum = [](const Tensor& x, const Tensor& y, const Shape& axes, const Tensor& like) {
      return call("reshape_like",
                  {call("reduce_sum", {call("mul", {x, y})}, {{"axes", axes}}), like});
    };
    EXPECT_EQ(call("matmul", {a, b}), sum(wide_a, wide_b, {3}, grad));
    EXPECT_EQ(call("matmul_grad", {grad, a, b}), sum(wide_grad, wide_b, {1, 4}, a));
    EXPECT_EQ(call("matmul_grad", {grad, a, b}, {{"of_b", 1}}), sum(wide_a, wide_grad, {0, 2}, b));
  }
}

TEST(SpecialCasesTest, ASearchOfALongRowFindsTheFirstExtremeOrNanWhereverItIs) {
  for (const int64_t place : {0, 1, 127, 128, 300, 383, 384, 399}) {
    for (const float odd : {2.F, -2.F, NAN}) {
      std::vector<float> row(400, 1);
      row[place] = row.back() = odd;
      const Tensor found = call(odd < 0 ? "arg_min" : "arg_max", {Tensor({400}, row)});
      EXPECT_EQ(found.values<int64_t>()[0], place) << odd;
    }
  }
}

}  // namespace
}  // namespace sluice
