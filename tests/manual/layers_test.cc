// The examples of docs/layers.md.
#include "manual/example.h"
#include "manual/toy_problem.h"

namespace sluice {
namespace {

TEST_F(Example, LayersInSequenceScoreEachImage) {
  Builder b;
  const Var images = random_normal(b, {2, 1, 28, 28});
#include "layers/sequential.inc"
  b.result("scores", scores);
  EXPECT_EQ(Executor().run(b.build())["scores"].tensor().shape(), Shape({2, 10}));
}

TEST_F(Example, LayersOfYourOwnRegisterTheirParts) {
#include "layers/module.inc"
  Builder b;
  const Residual model(b);
  EXPECT_EQ(model.parameters()[0].first, "inner.weight");
  const Var x = random_normal(b, {2, 64});
  EXPECT_EQ(final_scalar(reduce_min(model(x) - x)), 0);
}

TEST_F(Example, LayersDoNotAttendToPadding) {
  Builder b;
  const int padding_token = 0;
  const Var tokens = b.constant(Tensor({1, 3}, std::vector<int64_t>{5, padding_token, 7}));
  const Var x = random_normal(b, {1, 3, 16});
#include "layers/attention.inc"
  // How much the last position's output depends on the input at each position.
  const Var slopes = gradients(reduce_sum(gather(gather(y, 2, 1), 0, 1)), {x})[0];
  b.result("influence", reduce_sum(abs(slopes), {.axes = {0, 2}}));
  const Tensor influence = Executor().run(b.build())["influence"].tensor();
  EXPECT_GT(influence.values<float>()[0], 0);
  EXPECT_EQ(influence.values<float>()[1], 0);
}

TEST_F(Example, LayersCacheThePromptAndEachGeneratedPosition) {
  Builder b;
  const nn::TransformerEncoderLayer layer(b, 16, 2, {.feedforward = 32, .batch_first = true});
  const Var prompt = random_normal(b, {1, 3, 16});
#include "layers/cache.inc"
  EXPECT_EQ(final_scalar(cache.length()), 23);
}

TEST_F(Example, LayersThatRecurGiveZerosPastARowsLength) {
  Builder b;
  const Var x = random_normal(b, {3, 2, 8});
  const Var h = fill(b, 0.0, {2, 2, 16}), c = fill(b, 0.0, {2, 2, 16});
  const Var lengths = b.constant(Tensor({2}, std::vector<int64_t>{3, 1}));
#include "layers/lstm.inc"
  const Var within_length = unsqueeze(unsqueeze(range(b, 0, 3), 1) < lengths, 2);
  EXPECT_LT(final_scalar(reduce_max(abs(output - where(within_length, outputs, 0)))), 1e-6);
}

}  // namespace
}  // namespace sluice
