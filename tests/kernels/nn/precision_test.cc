// The functions that sluice approximates itself, beside the C library's in FLOAT64.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "support/kernel_call.h"

namespace sluice {
namespace {

constexpr float kInfinite = std::numeric_limits<float>::infinity();

std::vector<float> computed_by(std::string_view kernel, const Shape& shape,
                               const std::vector<float>& x, const Attributes& attributes = {}) {
  InlineHost host;
  const Tensor y = call_all(host, kernel, {Tensor(shape, x)}, attributes)[0].tensor();
  return {y.values<float>().begin(), y.values<float>().end()};
}

TEST(PrecisionTest, ErfIsWithinAFewUnitsOfTheLastPlace) {
  std::vector<float> x{0, 1e-30F, 1e30F, kInfinite, -kInfinite};
  for (int i = -6000; i <= 6000; ++i) x.push_back(static_cast<float>(i) / 1000);
  const std::vector<float> y = computed_by("erf", {std::ssize(x)}, x);
  for (size_t i = 0; i < x.size(); ++i) {
    const double expected = std::erf(double{x[i]});
    ASSERT_NEAR(y[i], expected, 4e-7 * std::abs(expected)) << x[i];
    ASSERT_LE(std::abs(y[i]), 1) << x[i];
  }
  EXPECT_TRUE(std::isnan(computed_by("erf", {1}, {std::nanf("")})[0]));
  EXPECT_EQ(computed_by("gelu", {2}, {-10, 10}), (std::vector<float>{0, 10}));
}

TEST(PrecisionTest, SoftmaxKeepsSmallProbabilitiesAlongEitherAxis) {
  constexpr int64_t kCount = 851;
  std::vector<float> rows(2 * kCount), columns(2 * kCount);
  for (int64_t i = 0; i < kCount; ++i) rows[2 * i] = columns[i] = static_cast<float>(-i) / 10;
  const std::vector<float> of_rows = computed_by("softmax", {kCount, 2}, rows);
  const std::vector<float> of_columns = computed_by("softmax", {2, kCount}, columns, {{"axis", 0}});
  for (int64_t i = 0; i < kCount; ++i) {
    const double expected = 1 / (1 + std::exp(-double{columns[i]}));
    ASSERT_NEAR(of_rows[2 * i], expected, 5e-7 * expected) << columns[i];
    ASSERT_NEAR(of_columns[i], expected, 5e-7 * expected) << columns[i];
  }
}

TEST(PrecisionTest, SoftmaxOfALongRowKeepsSmallProbabilities) {
  std::vector<float> x(803);
  double sum = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = static_cast<float>(i) / -10;
    sum += std::exp(double{x[i]});
  }
  const std::vector<float> y = computed_by("softmax", {std::ssize(x)}, x);
  for (size_t i = 0; i < x.size(); ++i) {
    const double expected = std::exp(double{x[i]}) / sum;
    ASSERT_NEAR(y[i], expected, 1e-6 * expected) << x[i];
  }
}

TEST(PrecisionTest, SoftmaxGivesZeroForMinusInfinityAndSpreadsNan) {
  EXPECT_EQ(computed_by("softmax", {3}, {-kInfinite, 1e30F, -1e30F}),
            (std::vector<float>{0, 1, 0}));
  for (const float odd : {std::nanf(""), kInfinite}) {
    for (const float y : computed_by("softmax", {3}, {1, odd, 2})) EXPECT_TRUE(std::isnan(y));
  }
}

}  // namespace
}  // namespace sluice
