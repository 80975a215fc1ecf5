#include <gmock/gmock.h>

#include <numeric>

#include "passes/after.h"
#include "sluice/autodiff.h"
#include "sluice/ops.h"

namespace sluice::passes {
namespace {

Var flipped(const Var& x) {
  std::vector<int64_t> order(x.type().shape().rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.back(), order[order.size() - 2]);
  return transpose(x, order);
}

TEST(FuseProductsTest, EachProductReadsItsFactorsTransposed) {
  for (const std::string kernel : {"matmul", "gemm", "linear"}) {
    const Program program = computing([&](Builder& b) {
      const Var left = transpose(floats(b, "a", {5, -1}));
      return apply(
          kernel,
          {left, transpose(floats(b, "b", kernel == "linear" ? Shape{5, 7} : Shape{7, 5}))});
    });
    EXPECT_EQ(optimized_calls(program), kernel + "+transpose+transpose");
    EXPECT_TRUE(runs_alike(program));
  }
}

TEST(FuseProductsTest, AGemmsOwnTransposeCancels) {
  const Program program = computing([](Builder& b) {
    return apply("gemm", {floats(b, "a", {3, 5}), transpose(floats(b, "b", {5, 7}))},
                 {{"transB", 1}});
  });
  EXPECT_EQ(optimized_calls(program), "gemm+transpose");
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseProductsTest, OtherTransposesStay) {
  const Program program = computing([](Builder& b) {
    return apply("matmul",
                 {transpose(floats(b, "a", {2, 3, 4}), {1, 0, 2}), floats(b, "b", {3, 4, 5})});
  });
  EXPECT_EQ(optimized_calls(program), "transpose matmul");
}

TEST(FuseProductsTest, AttentionsGradientsNeedNoTranspose) {
  Builder b;
  const Var q = floats(b, "q", {-1, 2, 6, 4}), k = floats(b, "k", {-1, 2, 5, 4});
  const std::vector<Var> slopes =
      gradients(reduce_sum(sin(apply("matmul", {q, flipped(k)}))), {q, k});
  b.result("dq", slopes[0]);
  b.result("dk", slopes[1]);
  const Program program = b.build();
  EXPECT_THAT(" " + optimized_calls(program), testing::Not(testing::HasSubstr(" transpose")));
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseProductsTest, AFailureQuotesTheShapesThatTheUserGave) {
  const Program program = computing([](Builder& b) {
    const Var left = floats(b, "a", {2, 5});
    return relu(apply("matmul", {left, transpose(floats(b, "b", {7, -1}))}));
  });
  EXPECT_THAT(ending_of(program, random_feeds(program), true).failure,
              testing::HasSubstr("[2, 5] by [3, 7]"));
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseProductsTest, ABiasAResidualAndAnActivationFollowOnEachTile) {
  for (const std::string kernel : {"matmul", "gemm", "linear"}) {
    const Program program = computing([&](Builder& b) {
      const Var x = floats(b, "x", {-1, 150}), w = floats(b, "w", {150, 150}),
                bias = floats(b, "bias", {150});
      const Var own = x * 0.125;
      return gelu(apply(kernel, {own, w}) + bias + own);
    });
    EXPECT_EQ(optimized_calls(program), "mul " + kernel + "+add+add+gelu");
    for (const int64_t rows : {0, 1, 40, 300}) {
      EXPECT_TRUE(runs_alike(program, random_feeds(program, 0, rows)));
    }
  }
}

TEST(FuseProductsTest, ALayersReluIsFusedInBothDirections) {
  Builder b;
  const Var x = floats(b, "x", {-1, 6}), w = floats(b, "w", {4, 6}), bias = floats(b, "bias", {4});
  const Var y = relu(apply("linear", {x, w, bias}));
  const std::vector<Var> slopes = gradients(reduce_sum(apply("softmax", {y}) * y), {x, w, bias});
  for (int i = 0; i < 3; ++i) b.result("d" + std::to_string(i), slopes[i]);
  const Program program = b.build();
  EXPECT_THAT(optimized_calls(program), testing::HasSubstr("linear+relu "));
  EXPECT_THAT(optimized_calls(program), testing::HasSubstr("relu_grad+linear_grad"));
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseProductsTest, RandomProductsAndTheirGradientsRunAlike) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto pick = [&](std::initializer_list<int64_t> options) {
      return options.begin()[random() % options.size()];
    };
    const int64_t rows = pick({1, 3, 70}), depth = pick({0, 1, 5, 130}), columns = pick({1, 4, 90});
    Builder b;
    std::vector<Var> inputs;
    const auto factor = [&](const char* name, int64_t height, int64_t width) {
      Shape shape = std::array<Shape, 5>{{{}, {}, {-1}, {2, 1}, {1, -1}}}[random() % 5];
      const bool flips = pick({0, 1}) == 1;
      shape.push_back(flips ? width : height);
      shape.push_back(flips ? height : width);
      inputs.push_back(floats(b, name, shape));
      return flips ? flipped(inputs.back()) : inputs.back();
    };
    const Var left = factor("a", rows, depth), right = factor("b", depth, columns);
    Var y = apply("matmul", {left, right});
    const bool flips = pick({0, 1}) == 1;
    if (flips) y = flipped(y);
    if (pick({0, 1}) == 1) y = y + floats(b, "row", {flips ? rows : columns});
    if (pick({0, 1}) == 1) y = relu(y) * floats(b, "column", {flips ? columns : rows, 1});
    b.result("y", y);
    const std::vector<Var> slopes = gradients(reduce_sum(abs(y)), inputs);
    b.result("da", slopes[0]);
    b.result("db", slopes[1] * 2);
    ASSERT_TRUE(runs_alike(b.build()));
  }
}

TEST(FuseProducts, TakesADenormalResultOfAReluForPositive) {
  const Program program = computing([](Builder& b) {
    const Var y = b.param("y_of_relu", Tensor({1, 1}, {1e-40F}));
    const Var one = b.param("one", Tensor({1, 1}, {1.0F}));
    return apply("linear_grad", {apply("relu_grad", {one, y}), one, one}, {{"of", 0}});
  });
  EXPECT_EQ(optimized_calls(program), "relu_grad+linear_grad");
  EXPECT_TRUE(runs_alike(program));
}

}  // namespace
}  // namespace sluice::passes
