#include "kernels/nn/product.h"

#include <gtest/gtest.h>

#include <random>

#include "kernels/math/vectorize.h"
#include "sluice/builder.h"
#include "sluice/executor.h"
#include "support/kernel_call.h"

namespace sluice::dense {
namespace {

// Small whole numbers, which BFLOAT16 holds and whose sums are exact in any order.
std::vector<float> small_integers(std::mt19937& random, int64_t count) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 9) - 4;
  return values;
}

void expect_exact_product(std::mt19937& random, const ProductSize& size, bool flip_a, bool flip_b) {
  const auto [rows, columns, depth] = size;
  const int64_t gap = random() % 2 == 0 ? 0 : 3;
  const int64_t a_stride = (flip_a ? rows : depth) + gap,
                b_stride = (flip_b ? depth : columns) + gap;
  const std::vector<float> a = small_integers(random, a_stride * (flip_a ? depth : rows));
  const std::vector<float> b = small_integers(random, b_stride * (flip_b ? columns : depth));
  const std::vector<float> bias = small_integers(random, columns);
  std::vector<float> out = small_integers(random, rows * (columns + gap)), expected = out;
  const unsigned options = random();
  const Product<float> product{.size = size,
                               .a = {a.data(), a_stride, flip_a},
                               .b = {b.data(), b_stride, flip_b},
                               .out = out.data(),
                               .out_stride = columns + gap,
                               .add = options % 4 == 0,
                               .bias = (options & 4) != 0 ? bias.data() : nullptr,
                               .relu = (options & 8) != 0,
                               .bfloat16 = (options & 16) != 0 && has_bfloat16_products()};
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      float& place = expected[i * product.out_stride + j];
      float sum = (product.add ? place : 0) + (product.bias != nullptr ? bias[j] : 0);
      for (int64_t k = 0; k < depth; ++k) sum += *product.a.at(i, k) * *product.b.at(k, j);
      place = product.relu ? std::max(sum, 0.F) : sum;
    }
  }
  int64_t reported = 0;
  Workspace workspace;
  multiply(product, workspace, [&](const Tile& tile) {
    const int64_t last =
        (tile.row + tile.rows - 1) * product.out_stride + tile.column + tile.columns - 1;
    EXPECT_EQ(out[last], expected[last]);
    reported += tile.rows * tile.columns;
  });
  EXPECT_EQ(reported, rows * columns);
  EXPECT_TRUE(out == expected) << rows << " x " << columns << " x " << depth << ", transposes "
                               << flip_a << flip_b << ", options " << options % 32;
}

TEST(ProductTest, EachWayOfMultiplyingIsExactOnWholeNumbers) {
  std::mt19937 random(3);
  std::vector<ProductSize> sizes{{1, 1, 1},     {3, 5, 0},     {1, 37, 50},   {37, 1, 50},
                                 {11, 19, 270}, {19, 11, 270}, {32, 100, 90}, {16, 1040, 33},
                                 {70, 80, 17},  {17, 18, 530}, {5, 300, 257}, {100, 17, 16}};
  for (int i = 0; i < 40; ++i) {
    const auto side = [&] { return 1 + static_cast<int64_t>(random() % 40); };
    sizes.push_back({side(), side(), side()});
  }
  for (const ProductSize& size : sizes) {
    for (int flips = 0; flips < 4; ++flips)
      expect_exact_product(random, size, flips % 2 == 1, flips >= 2);
  }
}

TEST(ProductTest, SlowLargeProductsAreExactToo) {
  std::mt19937 random(4);
  expect_exact_product(random, {200, 210, 220}, true, false);
  expect_exact_product(random, {200, 210, 220}, false, false);
}

// A constant is packed once, and a param is not.
TEST(ProductTest, AConstantFactorGivesWhatAFedOneDoesOnAnyWorkers) {
  std::mt19937 random(5);
  const std::vector<ProductSize> sizes{
      {1, 8, 130}, {2, 200, 33}, {7, 65, 64}, {50, 129, 20}, {13, 300, 530}};
  for (const auto [rows, columns, depth] : sizes) {
    Builder b;
    Feeds feeds;
    const auto fed = [&](const std::string& name, const Tensor& value) {
      feeds[name] = value;
      return b.param(name, Type(DType::kFloat32, {-1, value.shape()[1]}));
    };
    const Tensor w({depth, columns}, small_integers(random, depth * columns));
    const Tensor turned({columns, depth}, small_integers(random, depth * columns));
    const Var x = fed("x", {{rows, depth}, small_integers(random, rows * depth)});
    const Var bias = b.constant(Tensor({columns}, small_integers(random, columns)));
    const auto products = [&](const Var& plain, const Var& other) {
      return std::vector{apply("matmul", {x, plain}),
                         apply("relu", {apply("linear", {x, other, bias})}),
                         apply("gemm", {x, other, bias}, {{"transB", 1}})};
    };
    b.results("constant", products(b.constant(w), b.constant(turned)));
    b.results("fed", products(fed("w", w), fed("turned", turned)));
    for (const int workers : {1, 3}) {
      const Results results = Executor({.workers = workers}).run(b.build(), feeds);
      for (const std::string i : {"0", "1", "2"}) {
        EXPECT_TRUE(results["constant." + i].tensor() == results["fed." + i].tensor())
            << rows << " x " << columns << " x " << depth << ", product " << i;
      }
    }
  }
}

template <class T>
Tensor random_bytes(std::mt19937& random, const Shape& shape) {
  Tensor bytes = Tensor::zeros(kDTypeOf<T>, shape);
  for (T& value : bytes.mutable_values<T>()) value = static_cast<T>(random());
  return bytes;
}

template <class A, class B>
void expect_exact_integer_product(std::mt19937& random, const ProductSize& size) {
  const auto [rows, columns, depth] = size;
  const Tensor a = random_bytes<A>(random, {rows, depth}), a_zero = random_bytes<A>(random, {});
  const Tensor b = random_bytes<B>(random, {depth, columns});
  const Tensor b_zero = random_bytes<B>(random, random() % 2 == 0 ? Shape{} : Shape{columns});
  std::vector<int32_t> expected(rows * columns);
  for (int64_t place = 0; place < rows * columns; ++place) {
    const int64_t i = place / columns, j = place % columns;
    for (int64_t k = 0; k < depth; ++k) {
      expected[place] += (a.values<A>()[i * depth + k] - a_zero.item<A>()) *
                         (b.values<B>()[k * columns + j] - b_zero.values<B>()[j % b_zero.count()]);
    }
  }
  EXPECT_TRUE(call("matmul_integer", {a, b, a_zero, b_zero}) == Tensor({rows, columns}, expected))
      << rows << " x " << columns << " x " << depth;
}

TEST(ProductTest, ProductsOfBytesAreExactWithEitherSign) {
  std::mt19937 random(6);
  const std::vector<ProductSize> sizes{{1, 1, 1}, {3, 5, 0}, {9, 33, 7}, {55, 70, 6}, {2, 130, 41}};
  for (const ProductSize& size : sizes) {
    expect_exact_integer_product<uint8_t, int8_t>(random, size);
    expect_exact_integer_product<int8_t, uint8_t>(random, size);
  }
}

TEST(ProductTest, MixedPrecisionRoundsTheFactorsOrSaysThatItCannot) {
  const float x = 1 + 0x1p-10F;
  Builder b;
  const Var matrix = b.param("m", Type(DType::kFloat32, {16, 16}));
  b.result("linear", apply("linear", {matrix, matrix}));
  b.result("matmul", apply("matmul", {matrix, matrix}));
  b.result("gemm", apply("gemm", {matrix, matrix}));
  const Program program = b.build();
  const Feeds feeds{{"m", Tensor({16, 16}, std::vector<float>(256, x))}};
  for (const bool mixed : {false, true}) {
    std::string logged;
    Executor executor({.on_log = [&](LogLevel, std::string_view line) { logged += line; },
                       .mixed_precision = mixed});
    const bool rounds = mixed && has_bfloat16_products();
    for (const auto& [name, value] : executor.run(program, feeds)) {
      EXPECT_NEAR(value.tensor().values<float>()[17], rounds ? 16 : 16 * x * x, 1e-4) << name;
    }
    EXPECT_EQ(logged.find("products stay FLOAT32") != std::string::npos, mixed && !rounds);
  }
}

}  // namespace
}  // namespace sluice::dense
