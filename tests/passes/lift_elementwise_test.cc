#include <gmock/gmock.h>

#include "passes/after.h"
#include "sluice/ops.h"

namespace sluice::passes {
namespace {

Var product(Builder& b) {
  const Var x = floats(b, "x", {-1, 4});
  return matmul(x, floats(b, "w", {4, 6}));
}

TEST(LiftElementwise, MovesAScalingAheadOfReshapesAndTransposes) {
  const Program program = computing(
      [](Builder& b) { return transpose(reshape(product(b), {-1, 2, 3}), {1, 0, 2}) * 0.5; });
  EXPECT_THAT(after({lift_elementwise}, program),
              testing::ContainsRegex(R"(matmul.*\* 0.5.*reshape.*transpose)"));
  EXPECT_TRUE(runs_alike(program));
}

TEST(LiftElementwise, LeavesAValueThatOthersReadAndAnOpOnTwoTensors) {
  const Program shared = computing([](Builder& b) {
    const Var p = product(b);
    return tanh(transpose(p)) + reduce_sum(p);
  });
  const Program binary = computing([](Builder& b) {
    const Var turned = transpose(product(b));
    return turned * floats(b, "z", {6, 1});
  });
  for (const Program& program : {shared, binary}) {
    EXPECT_EQ(after({lift_elementwise}, program), after({}, program));
  }
}

}  // namespace
}  // namespace sluice::passes
