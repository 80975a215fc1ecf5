// Copies of what is trained are constants. The numbers are PyTorch's, with detach().clone().
#include "support/training.h"

namespace sluice::built {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Var anchored_loss(const Var& w, const Var& anchor) {
  return (w - 3) * (w - 3) + (w - anchor) * (w - anchor);
}

// The ways to take a step differ in when the builder learns that the loop writes to the weight.
enum class StepBy { kMinimize, kApply, kAssign };

class CopyBeforeALoop : public testing::TestWithParam<StepBy> {
 protected:
  void descend(const Var& loss) const {
    if (GetParam() == StepBy::kMinimize) sgd.minimize(loss);
    if (GetParam() == StepBy::kApply) sgd.apply(sgd.gradients(loss));
    if (GetParam() == StepBy::kAssign) w.assign(w - 0.1 * gradients(loss, {w})[0]);
  }

  Builder b;
  const Var w = b.var(1.0);
  const optim::Sgd sgd{{w}, {.rate = 0.1}};
};

TEST_P(CopyBeforeALoop, IsAConstantOnEveryTurn) {
  const Var anchor = b.var(w), early = b.var(0.0);
  b.repeat(200, [&](Var turn) {
    descend(anchored_loss(w, anchor));
    b.if_else(turn == 2, [&] { early.assign(w); });
  });
  EXPECT_TRUE(end_near({early, w}, {1.784F, 2}));
}

TEST_P(CopyBeforeALoop, MayBeComputedFromTheWeight) {
  const Var anchor = sqrt(w * w);
  b.repeat(3, [&] { descend(anchored_loss(w, anchor)); });
  EXPECT_TRUE(end_near({w}, {1.784F}));
}

TEST_P(CopyBeforeALoop, MayBeMadeAfreshOnEachTurnOfAnOuterLoop) {
  b.repeat(2, [&] {
    const Var anchor = b.var(w);
    b.repeat(3, [&] { descend(anchored_loss(w, anchor)); });
  });
  EXPECT_TRUE(end_near({w}, {2.260672F}));
}

TEST_P(CopyBeforeALoop, IsAConstantInInnerLoopsAndBranches) {
  const Var anchor = b.var(w);
  b.repeat(3, [&] {
    b.repeat(2, [&](Var i) { b.if_else(i == 1, [&] { descend(anchored_loss(w, anchor)); }); });
  });
  EXPECT_TRUE(end_near({w}, {1.784F}));
}

TEST_P(CopyBeforeALoop, DoesNotTrainTheWeightByItself) {
  const Var anchor = b.var(w);
  b.repeat(3, [&] { descend(anchor * anchor); });
  EXPECT_TRUE(end_near({w}, {1}));
}

TEST_P(CopyBeforeALoop, StaysAConstantAfterALoopThatTrainedTheWeight) {
  const Var anchor = b.var(w);
  b.repeat(3, [&] { descend(anchored_loss(w, anchor)); });
  descend(anchor * anchor);
  EXPECT_TRUE(end_near({w}, {1.784F}));
}

INSTANTIATE_TEST_SUITE_P(Steps, CopyBeforeALoop,
                         testing::Values(StepBy::kMinimize, StepBy::kApply, StepBy::kAssign),
                         [](const auto& test) {
                           return std::vector<std::string>(
                               {"Minimize", "Apply", "Assign"})[test.index];
                         });

TEST(CopiedWeights, AreConstantsInAnInnerLoopWhenOnlyTheOuterOneTakesSteps) {
  Builder b;
  const Var w = b.var(1.0), anchor = b.var(w);
  const optim::Sgd sgd({w}, {.rate = 0.1});
  const optim::Accumulator sum({w});
  b.repeat(3, [&] {
    b.repeat(2, [&] { sum.add(sgd.gradients(anchored_loss(w, anchor))); });
    sgd.apply(sum.take());
  });
  EXPECT_TRUE(end_near({w}, {1.784F}));
}

TEST(CopiedWeights, PassGradientsIntoALoopThatLeavesTheWeightAlone) {
  Builder b;
  const Var w = b.var(3.0), copy = b.var(w), total = b.var(0.0);
  b.repeat(2, [&] { total.assign(total + gradients(w * copy, {w})[0]); });
  EXPECT_TRUE(end_near({total}, {12}));
}

TEST(TargetNetwork, IsAConstantAfterItsStateIsAssigned) {
  Builder b;
  const Gain q(b, 3), target(b, 0), by_hand(b, 0);
  target.state().assign(q.state());
  by_hand.weight.assign(q.weight);
  const Var x = b.constant(5.0);
  const std::vector<Var> found = gradients(q(x) - target(x), {q.weight, target.weight});
  EXPECT_TRUE(
      end_near({found[0], found[1], gradients(q(x) - by_hand(x), {q.weight})[0]}, {5, -5, 5}));
}

// Five steps towards 1 + target / 2, with `follow` before each.
std::vector<Var> bootstrap(Builder& b,
                           const std::function<void(const Gain&, const Gain&, Var)>& follow) {
  const Gain q(b, 3), target(b, 0);
  const optim::Sgd sgd(q, {.rate = 0.1});
  target.state().assign(q.state());
  b.repeat(5, [&](Var turn) {
    follow(q, target, turn);
    const Var error = q.weight - 1 - 0.5 * target.weight;
    sgd.apply(sgd.gradients(error * error));
  });
  return {q.weight, target.weight};
}

TEST(TargetNetwork, MayBeRefreshedInABranchOfTheLoop) {
  Builder b;
  const auto refresh = [&](const Gain& q, const Gain& target, Var turn) {
    b.if_else(turn % 2 == 0, [&] { target.state().assign(q.state()); });
  };
  EXPECT_TRUE(end_near(bootstrap(b, refresh), {2.60516F, 2.6724F}));
}

TEST(TargetNetwork, MayFollowByARunningAverage) {
  Builder b;
  const auto average = [](const Gain& q, const Gain& target, Var /*turn*/) {
    target.weight.assign(0.75 * target.weight + 0.25 * q.weight);
  };
  EXPECT_TRUE(end_near(bootstrap(b, average), {2.633347F, 2.838185F}));
}

TEST(ComputedParameter, TrainsWhatItIsComputedFrom) {
  Builder b;
  const Gain layer(b, 0);
  const Var logarithm = b.var(0.0);
  layer.weight.assign(2 * exp(logarithm));
  EXPECT_TRUE(end_near(gradients(layer(b.constant(5.0)), {logarithm}), {10}));
}

TEST(ComputedParameter, MayBeItsOwnEarlierValuePlusWhatIsTrained) {
  Builder b;
  const Gain layer(b, 1);
  const Var base = b.var(layer.weight), change = b.var(0.0);
  const optim::Sgd sgd({change}, {.rate = 0.1});
  b.repeat(100, [&] {
    layer.weight.assign(base + change);
    sgd.minimize(pow(layer(b.constant(1.0)) - 3, 2));
  });
  EXPECT_TRUE(end_near({change}, {2}));
}

TEST(ComputedParameter, MayBeAStepOfDescentThatIsItselfDifferentiated) {
  Builder b;
  const Gain first(b, 2), second(b, 3);
  const Var rate = b.var(0.5);
  const Var inner = first(second.weight);
  first.weight.assign(first.weight - rate * gradients(inner * inner, {first.weight})[0]);
  EXPECT_TRUE(end_near(gradients(first.weight * 1, {rate}), {-36}));
}

TEST(ComputedParameter, OfAModuleMadeInALoopTrainsItsInitialValue) {
  struct Given : nn::Module {
    explicit Given(const Var& initial) : weight(parameter("weight", initial)) {}
    Var forward(const Var& x) const override { return weight * x; }
    Var weight;
  };
  Builder b;
  const Var h = b.var(2.0), inside = b.var(0.0), x = b.constant(5.0);
  b.repeat(1, [&] { inside.assign(gradients(Given(h * 2)(x), {h})[0]); });
  EXPECT_TRUE(end_near({inside, gradients(Given(h * 2)(x), {h})[0]}, {10, 0}));
}

TEST(GradientRefusals, SayHowToGoOnTrainingAndNeverAdviseStoppingTheGradient) {
  using Forward = std::function<Var(Builder&, const Var&)>;
  const auto expect_advice = [](const char* advice, const Forward& forward) {
    const std::string message = refusal([&](Builder& b) {
      const Var w = b.var(3.0);
      gradients(forward(b, w), {w});
    });
    EXPECT_THAT(message, AllOf(HasSubstr(advice), Not(HasSubstr("stop_gradient"))));
  };
  expect_advice("work on a copy", [](Builder& b, const Var& w) {
    Var y = b.var(1.0);
    b.repeat(2, [&] { y *= w, w.assign(y); });
    return y;
  });
  expect_advice("BackwardPass", [](Builder& b, const Var& w) {
    const Var channel = b.channel({DType::kFloat32}, 1);
    b.send(channel, {w * w});
    return b.recv(channel);
  });
  expect_advice("kernels that have gradients",
                [](Builder&, const Var& w) { return apply("clip_by_norm", {1, w}); });
  expect_advice("after the loop", [](Builder& b, const Var& w) {
    Var h = w * 2;
    b.repeat(2, [&] {
      gradients(h * w, {w});
      h = h * w;
    });
    return w;
  });
}

}  // namespace
}  // namespace sluice::built
