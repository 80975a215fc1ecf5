// The examples of docs/gradients.md.
#include "manual/example.h"
#include "manual/toy_problem.h"

namespace sluice {
namespace {

TEST_F(Example, GradientOfASquareIsTwiceItsRoot) {
  Builder b;
#include "gradients/first.inc"
  EXPECT_EQ(Executor().run(b.build())["slope"].item<float>(), 6);
}

TEST_F(Example, GradientOfALoopIsThatOfItsUnrolledForm) {
  Builder b;
  const int64_t rows = 2, width = 3;
  const Var x = random_normal(b, {2, rows, width}), w = random_normal(b, {width, width});
#include "gradients/loop.inc"
  const Var first = tanh(gather(x, 0));
  const Var both = stack({first, tanh(gather(x, 1) + linear(first, w))});
  const Var expected = gradients(reduce_mean(both * both), {w})[0];
  EXPECT_LT(final_scalar(reduce_max(abs(dw - expected)) / reduce_max(abs(expected))), 1e-4);
}

TEST_F(Example, GradientPenaltyPullsTheSlopeToOne) {
  Builder b;
  const nn::Linear critic(b.constant(Tensor({1, 2}, {3.0F, 4.0F})));
  const optim::Adam adam(critic, {.rate = 0.1});
  const Var x = random_normal(b, {4, 2}), loss = b.constant(0.0);
  b.repeat(100, [&] {
#include "gradients/penalty.inc"
  });
  EXPECT_NEAR(final_scalar(sqrt(reduce_sum(critic.weight * critic.weight))), 1, 0.1);
}

TEST_F(Example, GradientIsTheSameWhenRecomputed) {
  Builder b;
  const std::vector<nn::Mlp> layers{nn::Mlp(b, {4, 8, 4}), nn::Mlp(b, {4, 8, 4})};
  const Var x = random_normal(b, {2, 4});
  Var h = x;
#include "gradients/recompute.inc"
  const Var expected = gradients(reduce_sum(layers[1](layers[0](x))), {x})[0];
  const Var error = gradients(reduce_sum(h), {x})[0] - expected;
  EXPECT_LT(final_scalar(reduce_max(abs(error)) / reduce_max(abs(expected))), 1e-4);
}

TEST_F(Example, GradientsComeLaterFromSavedValues) {
  Builder b;
  const Var w = b.var(2.0), x = b.var(3.0), y = w * x, dy = b.constant(10.0);
#include "gradients/later.inc"
  b.result("found", stack(found));
  EXPECT_EQ(Executor().run(b.build())["found"].tensor(), Tensor({2}, {30.0F, 20.0F}));
}

}  // namespace
}  // namespace sluice
