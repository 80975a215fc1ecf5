// The first and second derivatives of convolutions, pools and batch norm, by finite differences.
#include <gtest/gtest.h>

#include <random>

#include "sluice/builder.h"
#include "sluice/executor.h"
#include "sluice/ops.h"
#include "support/kernel_call.h"
#include "support/near.h"

namespace sluice {
namespace {

struct TwiceCase {
  std::string kernel;
  std::vector<Shape> shapes;
  Attributes attributes;
};

// A sum that weighs every element differently, and is not linear in any.
Var curved_sum(Builder& b, const Var& x) {
  const Var flat = reshape(x, {-1});
  const Var phases = cast(range(b, 0, size(flat)), x.type().dtype());
  return reduce_sum(sin(flat + phases));
}

// Gives "loss" and its gradients. The loss is of the kernel's result, or else of the gradients of
// that loss by the arguments in the mask `penalized`.
Program penalty_program(const TwiceCase& test, DType dtype, unsigned penalized) {
  Builder b;
  std::vector<Var> params;
  for (const Shape& shape : test.shapes) {
    const Shape open(std::vector<int64_t>(shape.rank(), -1));
    params.push_back(b.param("x" + std::to_string(params.size()),
                             Type(dtype, dtype == DType::kFloat64 ? open : shape)));
  }
  const std::vector<Operand> args(params.begin(), params.end());
  std::vector<Var> losses{curved_sum(b, b.apply_all(test.kernel, args, test.attributes)[0])};
  if (penalized != 0) {
    const std::vector<Var> first = gradients(losses[0], params);
    for (size_t i = 0; i < first.size(); ++i) {
      if ((penalized >> i & 1) != 0) losses.push_back(losses.back() + curved_sum(b, first[i]));
    }
  }
  b.result("loss", losses.back());
  const std::vector<Var> slopes = gradients(losses.back(), params);
  for (size_t i = 0; i < slopes.size(); ++i) b.result("dx" + std::to_string(i), slopes[i]);
  return b.build();
}

void expect_true_slopes(const TwiceCase& test, unsigned penalized) {
  constexpr double kStep = 1e-6;
  SCOPED_TRACE(test.kernel + " with the penalties " + std::to_string(penalized));
  std::mt19937 random(1);
  Feeds feeds;
  for (const Shape& shape : test.shapes) {
    std::vector<double> values(shape.count());
    // Vectors are positive, since one may be a variance.
    for (double& value : values) value = random() * 0x1p-32 + (shape.rank() == 1 ? 0.2 : -0.5);
    const std::string name = "x" + std::to_string(feeds.size());
    feeds[name] = Tensor(shape, values);
  }
  Executor executor({.workers = 1});
  const Program program = penalty_program(test, DType::kFloat64, penalized);
  const Results precise = executor.run(program, feeds);
  const Results single = executor.run(penalty_program(test, DType::kFloat32, penalized), feeds);
  for (const auto& [name, value] : feeds) {
    const Tensor& gradient = precise["d" + name].tensor();
    ASSERT_EQ(gradient.shape(), value.tensor().shape()) << name;
    EXPECT_TRUE(is_near(single["d" + name].tensor(), gradient, 2e-3)) << name;
    // Along one random direction, which every element has a part in.
    std::vector<double> direction(gradient.count());
    double expected = 0;
    for (size_t i = 0; i < direction.size(); ++i) {
      direction[i] = random() * 0x1p-31 - 1;
      expected += direction[i] * gradient.values<double>()[i];
    }
    const auto loss_at = [&, &name = name](double step) {
      Feeds changed = feeds;
      Tensor moved = changed[name].tensor();
      for (size_t i = 0; i < direction.size(); ++i)
        moved.mutable_values<double>()[i] += step * direction[i];
      changed[name] = moved;
      return executor.run(program, changed)["loss"].item<double>();
    };
    EXPECT_NEAR((loss_at(kStep) - loss_at(-kStep)) / (2 * kStep), expected,
                1e-5 * (1 + std::abs(expected)))
        << name;
  }
}

// With no penalty, with one on each argument's gradient, and with all of them.
void expect_true_derivatives(const std::vector<TwiceCase>& cases) {
  for (const TwiceCase& test : cases) {
    expect_true_slopes(test, 0);
    for (size_t i = 0; i < test.shapes.size(); ++i) expect_true_slopes(test, 1U << i);
    if (test.shapes.size() > 1) expect_true_slopes(test, ~0U);
  }
}

TEST(SecondDerivativeTest, PassesTransposedConvolutions) {
  const Shape two{2, 2};
  expect_true_derivatives({
      {"conv_transpose", {{2, 2, 2, 3}, {2, 3, 2, 2}, {3}}, {{"strides", two}}},
      {"conv_transpose",
       {{2, 4, 3, 2}, {4, 1, 3, 2}, {2}},
       {{"group", 2},
        {"strides", Shape{2, 1}},
        {"dilations", Shape{1, 3}},
        {"pads", Shape{1, 0, 2, 1}},
        {"output_padding", Shape{1, 2}},
        {"activation", "relu"}}},
      {"conv_transpose",
       {{1, 3, 2, 2}, {2, 2, 3, 3}},
       {{"layout", "NHWC"},
        {"out_layout", "NCHW"},
        {"strides", two},
        {"auto_pad", "SAME_LOWER"},
        {"activation", "hard_swish"}}},
      // Their padding is negative.
      {"conv_transpose", {{1, 2, 2, 2}, {2, 2, 2, 2}}, {{"output_shape", Shape{6, 7}}}},
      {"conv_transpose",
       {{1, 2, 7, 2}, {2, 1, 4, 2}},
       {{"output_shape", Shape{8, 14}}, {"group", 2}, {"layout", "NHWC"}}},
  });
}

TEST(SecondDerivativeTest, PassesConvolutions) {
  const Shape ones{1, 1, 1, 1};
  expect_true_derivatives({
      {"conv",
       {{2, 2, 4, 3}, {4, 1, 2, 2}, {4}},
       {{"group", 2}, {"strides", Shape{2, 1}}, {"pads", Shape{1, 0, 0, 1}}}},
      {"conv", {{1, 3, 3, 2}, {2, 2, 2, 2}, {2}}, {{"layout", "NHWC"}, {"activation", "relu"}}},
      {"conv_max_pool",
       {{1, 2, 5, 4}, {2, 2, 3, 3}, {2}},
       {{"pads", ones}, {"activation", "relu"}}},
      {"conv_max_pool", {{2, 4, 5, 2}, {3, 2, 3, 3}}, {{"pads", ones}, {"layout", "NHWC"}}},
  });
}

TEST(SecondDerivativeTest, PassesPools) {
  const Attributes window{{"kernel_shape", Shape{3, 2}},
                          {"strides", Shape{2, 1}},
                          {"pads", Shape{1, 0, 1, 1}},
                          {"ceil_mode", 1}};
  const Attributes adaptive{{"output_shape", Shape{3, 2}}, {"layout", "NHWC"}};
  expect_true_derivatives({{"max_pool", {{1, 2, 4, 4}}, window},
                           {"average_pool", {{1, 2, 4, 4}}, window},
                           {"max_pool", {{1, 5, 3, 2}}, adaptive},
                           {"average_pool", {{1, 5, 3, 2}}, adaptive}});
}

TEST(SecondDerivativeTest, PassesBatchNorm) {
  const std::vector<Shape> shapes{{3, 2, 2, 2}, {2}, {2}, {2}, {2}};
  expect_true_derivatives(
      {{"batch_normalization", shapes, {}},
       {"batch_normalization", shapes, {{"training_mode", 1}}},
       {"batch_normalization", shapes, {{"training_mode", 1}, {"layout", "NHWC"}}}});
}

}  // namespace
}  // namespace sluice
