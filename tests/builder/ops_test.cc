#include "sluice/ops.h"

#include <gtest/gtest.h>

#include "sluice/builder.h"
#include "sluice/executor.h"

namespace sluice {
namespace {

class OpsTest : public testing::Test {
 protected:
  // Expects `value` to print as `text` when the program has run.
  void expect(const Var& value, const std::string& text) {
    b_.result("r" + std::to_string(expected_.size()), value);
    expected_.push_back(text);
  }

  void TearDown() override {
    const Results results = Executor({.workers = 1}).run(b_.build());
    for (size_t i = 0; i < expected_.size(); ++i) {
      EXPECT_EQ(to_string(results["r" + std::to_string(i)]), expected_[i]) << "expectation " << i;
    }
  }

  Builder b_;
  const Var x_ = b_.constant(Tensor({2, 3}, {1, 5, 3, 4, 2, 6}));

 private:
  std::vector<std::string> expected_;
};

TEST_F(OpsTest, ShapeFunctionsTakeNumbersAndVariablesAsSizes) {
  expect(reshape(x_, {size(x_, 1), -1}), "[[1, 5], [3, 4], [2, 6]]");
  expect(shape(reshape(slice(x_, 0, 0, 0), {3, 0})), "[3, 0]");
  expect(shape(stack({x_, x_, x_, x_}, -1)), "[2, 3, 4]");
  expect(shape(expand(unsqueeze(x_, 1), {5, 1})), "[2, 5, 3]");
  expect(flatten(transpose(x_), 0), "[[1, 4, 5, 2, 3, 6]]");
  expect(squeeze(split(x_, {2, 1}, 1)[1], 1), "[3, 6]");
  expect(slice(x_, 1, -1, 0, -1), "[[3, 5], [6, 2]]");
  expect(pad(gather(x_, 0), 0, 1, 0, {.value = 9}), "[9, 1, 5, 3]");
  expect(pad(gather(x_, 0), 0, 0, 2, {.mode = "wrap"}), "[1, 5, 3, 1, 5]");
  expect(concat({range(b_, 0, 5, 2), fill(b_, 7, {2})}), "[0, 2, 4, 7, 7]");
  expect(zeros_like(x_ > 0), "[[false, false, false], [false, false, false]]");
}

TEST_F(OpsTest, SearchesDefaultToTheLastAxis) {
  expect(arg_max(x_), "[1, 2]");
  expect(arg_min(x_, 0), "[0, 1, 0]");
  expect(gather_elements(x_, top_k(x_, 2).second, 1), "[[5, 3], [6, 4]]");
  expect(one_hot(arg_max(x_), 3, DType::kInt32), "[[0, 1, 0], [0, 0, 1]]");
  expect(scatter(gather(x_, 0), -1, 10, {.reduction = "add"}), "[1, 5, 13]");
  expect(non_zero(x_ > 4), "[[0, 1], [1, 2]]");
  expect(reduce_max(x_, {.axes = {1}, .keepdims = true}), "[[5], [6]]");
  expect(reduce_mean(cast<float>(x_)), "3.5");
}

TEST_F(OpsTest, ElementwiseFunctionsFollowPyTorch) {
  const Var row = gather(x_, 0);
  expect(where(row > 2, clip(row, 0, 4), -1), "[-1, 4, 3]");
  expect(pow(2, cast<double>(minimum(row, 4))), "[2, 16, 8]");
  expect(pow(maximum(row, 2), 2), "[4, 25, 9]");
  expect(hard_sigmoid(b_.constant(1.5)), "0.75");
  expect(round(silu(b_.constant(1.0)) * 1000), "731");
  expect(leaky_relu(b_.constant(-2.0), 0.25), "-0.5");
}

TEST_F(OpsTest, RandomOpsDifferBetweenOpsAndTurnsButNotForEqualKeys) {
  const Var by_turn = b_.var(fill(b_, 0.0, {4}));
  const Var by_key = b_.var(fill(b_, 0.0, {4}));
  b_.repeat(2, [&] {
    by_turn.assign(random_uniform(b_, {4}) - by_turn);
    by_key.assign(random_uniform(b_, {4}, {.keys = {7}}) - by_key);
  });
  expect(reduce_min(by_turn != 0), "true");
  expect(reduce_min(by_key == 0), "true");
  expect(random_normal(b_, {}, {.keys = {7}}) == random_normal(b_, {}, {.keys = {7}}), "false");
  expect(shape(random_normal(b_, {size(x_), 2})), "[6, 2]");
  expect(random_categorical(cast<float>(x_) * 100), "[1, 2]");
  expect(reduce_sum(random_permutation(b_, 5)), "10");
  expect(reduce_max(dropout(fill(b_, 1.0, {100}), 0.75)), "4");
}

TEST_F(OpsTest, AMistakeIsReportedAtTheCallersLine) {
  const std::string place = "ops_test.cc:" + std::to_string(__LINE__ + 2);
  try {
    gather(x_, 0, 2);
    ADD_FAILURE() << "nothing was thrown";
  } catch (const InvalidProgram& error) {
    EXPECT_NE(std::string(error.what()).find(place), std::string::npos) << error.what();
  }
}

}  // namespace
}  // namespace sluice
