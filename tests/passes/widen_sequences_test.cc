#include <gmock/gmock.h>

#include "passes/after.h"
#include "sluice/nn.h"
#include "sluice/nn/functional.h"
#include "sluice/ops.h"

namespace sluice::passes {
namespace {

using testing::HasSubstr;
using testing::Not;

class WidenSequences : public testing::Test {
 protected:
  Var layer(const Var& x, int64_t filters, int64_t taps, int64_t dilation = 1) {
    const std::string name = "w" + std::to_string(weights_.size());
    weights_.push_back(floats(b_, name, {filters, x.type().shape()[1], taps}));
    return conv(x, weights_.back(), {}, {.dilation = dilation});
  }

  // The plan with the gradients, once it is known to give what the program does.
  std::string plan_for(const Var& y) {
    b_.result("y", y);
    b_.results("gradient", gradients(reduce_mean(y * y), weights_));
    const Program program = b_.build();
    EXPECT_TRUE(runs_alike(program));
    return optimized(program);
  }

  Builder b_;
  std::vector<Var> weights_;
};

TEST_F(WidenSequences, AGatedResidualNetworkKeepsItsChannelsLast) {
  Var x = layer(floats(b_, "x", {2, 3, 9}), 4, 1);
  for (const int64_t dilation : {1, 2}) {
    const std::vector<Var> halves =
        split(layer(pad(x, 2, 2 * dilation, 0), 8, 3, dilation), {4, 4}, 1);
    const Var gate = sigmoid(halves[1]);
    x = x + layer(tanh(halves[0]) * gate, 4, 1);
  }
  const std::string plan = plan_for(layer(relu(x), 5, 1));
  EXPECT_THAT(plan, HasSubstr("conv_add"));
  EXPECT_THAT(plan, HasSubstr("4, 4, axis: 3"));
  // Only x and y are transposed.
  EXPECT_THAT(plan, Not(testing::ContainsRegex("transpose.*transpose.*transpose")));
}

TEST_F(WidenSequences, SizesNeedNotBeKnownAndAnActivationMayBeLifted) {
  const Var x = layer(floats(b_, "x", {-1, 3, -1}), 4, 2);
  b_.result("y", layer(tanh(layer(relu(x), 4, 1)), 2, 1));
  EXPECT_TRUE(runs_alike(b_.build()));
  EXPECT_THAT(optimized(b_.build()), Not(testing::ContainsRegex("= squeeze.*= squeeze")));
}

TEST_F(WidenSequences, BroadcastsNormsAndAxesFromTheEndKeepTheirMeaning) {
  const Var first = layer(floats(b_, "x", {4, 3, 6}), 4, 3);
  const Var by_channel = floats(b_, "by_channel", {4, 1}), by_place = floats(b_, "by_place", {4});
  weights_.insert(weights_.end(), {by_channel, by_place});
  Var x = nn::BatchNorm(b_, 4)(first * by_channel + by_place);
  const Var along = softmax(x, -1);
  x = slice(concat({along, log_softmax(x, -2)}, -1), 2, 1, 7);
  x = max_pool(pad(x, -1, 2, 1, {.mode = "reflect"}), 2);
  EXPECT_THAT(plan_for(layer(x, 2, 2)), Not(HasSubstr("axis: -1")));
}

TEST_F(WidenSequences, AFailureNamesTheAxesAsWritten) {
  const Var x = pad(layer(floats(b_, "x", {2, 3, 4}), 4, 1), 2, -4, 3, {.mode = "reflect"});
  b_.result("y", layer(x, 4, 1));
  const Program program = b_.build();
  EXPECT_THAT(ending_of(program, random_feeds(program), true).failure, HasSubstr("axis 2"));
  EXPECT_TRUE(runs_alike(program));
}

}  // namespace
}  // namespace sluice::passes
