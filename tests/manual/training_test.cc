// The examples of docs/training.md.
#include "manual/example.h"
#include "manual/toy_problem.h"

namespace sluice {
namespace {

TEST_F(Example, TrainingLearnsWhetherTwoSignsAgree) {
#include "training/train.inc"
  EXPECT_GT(results["accuracy"].item<float>(), 0.9);
  EXPECT_EQ(results["weights.0.weight"].tensor().shape(), Shape({16, 2}));
}

TEST_F(Example, TrainingScheduleWarmsUpAndThenDecays) {
  Builder b;
  const nn::Linear model(b, 1, 1);
  const Var steps = b.constant(200);
#include "training/schedule.inc"
  b.result("first", adam.rate_factor());
  b.repeat(150, [&] { adam.minimize(reduce_sum(model.weight)); });
  b.result("halfway_down", adam.rate_factor());
  const Results results = Executor().run(b.build());
  EXPECT_NEAR(results["first"].item<double>(), 0.01, 1e-9);
  EXPECT_NEAR(results["halfway_down"].item<double>(), 0.5, 1e-9);
}

}  // namespace
}  // namespace sluice
