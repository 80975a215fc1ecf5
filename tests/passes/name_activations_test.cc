#include <gmock/gmock.h>

#include "passes/after.h"
#include "sluice/ops.h"

namespace sluice::passes {
namespace {

Program activating(const std::function<Var(const Var&)>& activation) {
  return computing([&](Builder& b) { return activation(floats(b, "x", {-1, 40}) * 2); });
}

bool is_named(const Program& program) {
  EXPECT_TRUE(runs_alike(program));
  return after({name_activations}, program).find("hard_swish") != std::string::npos;
}

TEST(NameActivations, FindsHardSwishInBothItsForms) {
  EXPECT_TRUE(is_named(activating([](const Var& x) { return x * clip(x + 3, 0, 6) / 6; })));
  EXPECT_TRUE(is_named(activating([](const Var& x) { return hard_sigmoid(x) * x; })));
}

TEST(NameActivations, LeavesOtherConstantsOtherOperandsAndAGateThatIsReadAgain) {
  EXPECT_FALSE(is_named(activating([](const Var& x) { return x * clip(x + 2, 0, 6) / 6; })));
  EXPECT_FALSE(is_named(activating([](const Var& x) { return x * apply("hard_sigmoid", {x}); })));
  EXPECT_FALSE(is_named(activating([](const Var& x) { return -x * hard_sigmoid(x); })));
  EXPECT_FALSE(is_named(activating([](const Var& x) {
    const Var gate = hard_sigmoid(x);
    return x * gate + gate;
  })));
}

}  // namespace
}  // namespace sluice::passes
