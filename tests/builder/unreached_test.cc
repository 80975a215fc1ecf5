// An optimizer leaves alone what the loss does not reach. The numbers are torch.optim's.
#include "sluice/feeds.h"
#include "sluice/parallel.h"
#include "support/scratch.h"
#include "support/training.h"

namespace sluice::built {
namespace {

using testing::HasSubstr;
using testing::Not;

struct OptimizerCase {
  const char* name;
  optim::Optimizer (*make)(const optim::Trainable&);
  // From 1 and -2, after the losses of take_six_steps().
  std::vector<float> sometimes;
  // From the same, after three steps on first * first + round(second).
  std::vector<float> rounded;
};

const OptimizerCase kOptimizerCases[] = {
    {"Sgd",
     [](const optim::Trainable& weights) -> optim::Optimizer {
       return optim::Sgd(weights, {.rate = 0.1, .momentum = 0.9, .weight_decay = 0.1});
     },
     {-0.4566661F, -0.9054275F},
     {0.02431904F, -1.888758F}},
    {"Adam",
     [](const optim::Trainable& weights) -> optim::Optimizer {
       return optim::Adam(weights, {.rate = 0.1, .weight_decay = 0.1});
     },
     {0.4886453F, -1.80612F},
     {0.7015863F, -1.700623F}},
    {"AdamW",
     [](const optim::Trainable& weights) -> optim::Optimizer {
       return optim::AdamW(weights, {.rate = 0.1, .weight_decay = 0.1});
     },
     {0.4477183F, -1.769387F},
     {0.6751013F, -1.940598F}},
};

class Unreached : public testing::TestWithParam<OptimizerCase> {
 protected:
  // The loss reaches `second` on turns 1 and 4.
  void take_turn(const Var& turn, const std::function<void(const Var& loss)>& use) {
    b.if_else(
        turn % 3 == 1, [&] { use(first * first * second * second); }, [&] { use(first * first); });
  }
  void take_steps(const optim::Optimizer& by, int from, int to) {
    b.repeat(to - from,
             [&](Var i) { take_turn(i + from, [&](const Var& loss) { by.minimize(loss); }); });
  }
  // After three steps on first * first, whose result for `first` is that of `rounded`.
  testing::AssertionResult only_first_has_moved() {
    return end_near({first, second}, {GetParam().rounded[0], -2});
  }

  Builder b;
  const Var first = b.var(1.0), second = b.var(-2.0);
  const optim::Optimizer optimizer = GetParam().make({first, second});
};

TEST_P(Unreached, WeightBehindStopGradientStays) {
  b.repeat(3, [&] {
    optimizer.minimize(first * first + stop_gradient(second) + apply("stop_gradient", {second}));
  });
  EXPECT_TRUE(only_first_has_moved());
}

TEST_P(Unreached, WeightKeepsItsMomentsAndItsOwnCountOfSteps) {
  take_steps(optimizer, 0, 6);
  EXPECT_TRUE(end_near({first, second}, GetParam().sometimes));
}

TEST_P(Unreached, IsNotAWeightWhoseGradientIsZero) {
  b.repeat(3, [&] { optimizer.minimize(first * first + round(second)); });
  EXPECT_TRUE(end_near({first, second}, GetParam().rounded));
}

TEST_P(Unreached, WeightStaysWhenItsGradientIsScaledClippedAndAddedUp) {
  b.repeat(3, [&] {
    std::vector<Var> found = optim::clip_by_norm(optimizer.gradients(first * first), 100);
    for (Var& gradient : found) gradient = clip((3 * gradient + gradient) / 4, -100, 100);
    optimizer.apply(found);
  });
  EXPECT_TRUE(only_first_has_moved());
}

TEST_P(Unreached, WeightStaysIfNoMicrobatchReachedIt) {
  const optim::Accumulator sum(optimizer.parameters());
  b.repeat(6, [&](Var turn) {
    b.repeat(
        2, [&] { take_turn(turn, [&](const Var& loss) { sum.add(optimizer.gradients(loss)); }); });
    optimizer.apply(sum.take());
  });
  EXPECT_TRUE(end_near({first, second}, GetParam().sometimes));
}

TEST_P(Unreached, WeightStaysAfterALaterBackwardPass) {
  b.repeat(3, [&] {
    const BackwardPass backward({first * first}, {first, second});
    optimizer.apply(backward(backward.saved(), {b.constant(1.0)}));
  });
  EXPECT_TRUE(only_first_has_moved());
}

TEST_P(Unreached, WeightStaysWhenGradientsComeOverAChannel) {
  const Var channel = b.channel(optimizer.parameters().types());
  b.repeat(3, [&] {
    b.go([&] {
      const std::vector<Var> found = optimizer.gradients(first * first);
      b.send(channel, {found[0], found[1]});
    });
    optimizer.apply(b.recv_all(channel));
  });
  EXPECT_TRUE(only_first_has_moved());
}

TEST_P(Unreached, WeightStaysWhenTheReceiverIsBuiltBeforeTheSender) {
  const Var channel = b.channel(optimizer.parameters().types(), 1);
  b.repeat(4, [&](Var turn) {
    b.if_else(turn > 0, [&] { optimizer.apply(b.recv_all(channel)); });
    const std::vector<Var> found = optimizer.gradients(first * first);
    b.send(channel, {found[0], found[1]});
  });
  EXPECT_TRUE(only_first_has_moved());
}

TEST_P(Unreached, IsNotAWeightWhoseGradientComesFromABlockThatWasGivenTheChannel) {
  const Var channel = b.channel(optimizer.parameters().types(), 1);
  b.block("sender", [&] {
    const Var out = b.param("out", channel.type());
    b.send(out, {2 * b.param("first", DType::kFloat32), 0.0});
  });
  b.repeat(3, [&] {
    b.call("sender", {channel, first});
    optimizer.apply(b.recv_all(channel));
  });
  EXPECT_TRUE(end_near({first, second}, GetParam().rounded));
}

TEST_P(Unreached, CountsOfStepsAreSavedAndLoaded) {
  const Scratch folder;
  const Var path = b.constant(folder / "state.safetensors");
  take_steps(optimizer, 0, 3);
  optimizer.state().save(path);
  const optim::Optimizer resumed = GetParam().make({first, second});
  resumed.state().load(path);
  take_steps(resumed, 3, 6);
  EXPECT_TRUE(end_near({first, second}, GetParam().sometimes));
}

INSTANTIATE_TEST_SUITE_P(Optimizers, Unreached, testing::ValuesIn(kOptimizerCases),
                         [](const auto& test) { return test.param.name; });

TEST(UnreachedLayers, StayUnderDataAndPipelineParallelism) {
  const std::vector<Type> batch{{DType::kFloat32, {-1}}};
  for (const bool in_stages : {false, true}) {
    Builder b;
    const Gain frozen(b, -2), trained(b, 1);
    const nn::Sequential model{frozen, [](Var x) { return stop_gradient(x); }, trained};
    const optim::AdamW adam(model, {.rate = 0.1, .weight_decay = 0.1});
    const Var x = fill(b, 0.5, {4});
    const auto square = [](Var y) { return reduce_mean(y * y); };
    if (in_stages) {
      const PipelineParallel stages(model, square, batch, {.microbatches = 2});
      b.repeat(3, [&] { stages.minimize(adam, {x}); });
    } else {
      const DataParallel replicas(model, [&](Var rows) { return square(model(rows)); }, batch,
                                  {.replicas = 2});
      b.repeat(3, [&] { adam.apply(replicas.step({x}).gradients); });
    }
    EXPECT_TRUE(end_near({trained.weight, frozen.weight}, {0.6751013F, -2})) << in_stages;
  }
}

TEST(UnreachedLayers, CostNothingInAProgramThatHasNone) {
  Builder b;
  const nn::Mlp model(b, {3, 4, 2});
  const optim::AdamW adam(model);
  b.repeat(2, [&] { adam.minimize(reduce_sum(model(fill(b, 1.0, {5, 3})))); });
  const std::string text = b.build().serialize();
  for (const char* extra : {"skipped_steps", "if_else", "\"sub\"", "\"where\""}) {
    EXPECT_THAT(text, Not(HasSubstr(extra)));
  }
}

TEST(OptimizerState, WithOneCountForAllWeightsStillLoadsAndFeeds) {
  const Scratch folder;
  const std::string file = folder / "adam.safetensors";
  // As release 1.0.0 saved it after a step on w * w from 1, which left w at 0.89.
  save_group(file, {{"rate", Tensor(0.1)},
                    {"step", Tensor(int64_t{1})},
                    {"0.exp_avg", Tensor(0.2F)},
                    {"0.exp_avg_sq", Tensor(0.004F)}});
  for (const std::string way : {"load", "feed", "feed_if_given"}) {
    Builder b;
    const Var w = b.var(0.89);
    const optim::AdamW adam({w}, {.weight_decay = 0.1});
    if (way == "load") adam.state().load(b.constant(file));
    if (way == "feed") adam.state().feed("adam");
    if (way == "feed_if_given") adam.state().feed_if_given("adam");
    b.repeat(2, [&] { adam.minimize(w * w); });
    const Feeds feeds = way == "load" ? Feeds() : load_feeds(b.build().params(), "adam", file);
    EXPECT_TRUE(end_near({w}, {0.6751013F}, feeds)) << way;
  }
}

TEST(OptimizerState, WithoutAMomentIsRefused) {
  const Scratch folder;
  const std::string file = folder / "adam.safetensors";
  save_group(file, {{"rate", Tensor(0.1)}, {"step", Tensor(int64_t{1})}});
  Builder b;
  optim::Adam({b.var(1.0)}).state().feed_if_given("adam");
  EXPECT_THAT([&] { load_feeds(b.build().params(), "adam", file); },
              testing::ThrowsMessage<InvalidInput>(HasSubstr("0.exp_avg")));
}

}  // namespace
}  // namespace sluice::built
