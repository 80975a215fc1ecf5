// The examples of docs/fine-tuning.md.
#include "manual/example.h"
#include "manual/toy_problem.h"

namespace sluice {
namespace {

// Three layers with the names of a ResNet's.
struct FineTuningNet : nn::Module {
  FineTuningNet(Builder& b, int classes)
      : layer1(add("layer1", nn::Linear(b, 4, 4))),
        layer4(add("layer4", nn::Linear(b, 4, 4))),
        fc(add("fc", nn::Linear(b, 4, classes))) {}
  Var forward(const Var& x) const override { return fc(layer4(layer1(x))); }

  nn::Linear layer1, layer4, fc;
};

TEST_F(Example, FineTuningKeepsFrozenWeightsAndReportsTheNewHead) {
  Builder b;
  const FineTuningNet pretrained(b, 5), model(b, 2);
  pretrained.state().save(b.constant("pretrained.safetensors"));
  const Stream train = ToyProblem(b).train;
  const int steps = 16;
#include "fine-tuning/fine_tune.inc"
  b.result("frozen", reduce_max(abs(model.layer1.weight - pretrained.layer1.weight)));
  b.result("trained", reduce_max(abs(model.layer4.weight - pretrained.layer4.weight)));
  std::string printed;
  const Results results =
      Executor().run(b.build(), {{"pretrained", Tensor("pretrained.safetensors")}},
                     {.on_print = [&](std::string_view line) { printed = line; }});
  EXPECT_THAT(printed, testing::HasSubstr("fc.weight"));
  EXPECT_EQ(results["frozen"].item<float>(), 0);
  EXPECT_GT(results["trained"].item<float>(), 0);
  EXPECT_LT(results["trained"].item<float>(), 0.01);
}

TEST_F(Example, FineTuningSkipsWeightsOnlyWhileTheyAreFrozen) {
  Builder b;
  const FineTuningNet model(b, 2);
  const optim::Adam adam(model);
  const Stream train = ToyProblem(b).train;
#include "fine-tuning/freeze.inc"
  b.results("adam", adam.state());
  const Results results = Executor().run(b.build());
  EXPECT_EQ(results["adam.step"].item<int64_t>(), 10 * 16);
  EXPECT_EQ(results["adam.layer1.weight.skipped_steps"].item<int64_t>(), 2 * 16);
}

TEST_F(Example, FineTuningGroupsHaveTheirOwnRateAndDecay) {
  Builder b;
  const FineTuningNet model(b, 2);
#include "fine-tuning/groups.inc"
  // Without decay, Adam's first step moves each weight by its rate.
  const Var before = b.var(model.fc.bias);
  adam.minimize(reduce_sum(model.fc.bias));
  EXPECT_NEAR(final_scalar(reduce_max(before - model.fc.bias)), 1e-3, 1e-6);
}

TEST_F(Example, FineTuningAverageLagsBehindTheWeights) {
  Builder b;
  const nn::Linear model(b, 4, 2);
  const optim::Adam adam(model, {.rate = 0.05});
  const ToyProblem toy(b);
  const Stream& train = toy.train;
#include "fine-tuning/average.inc"
  const Var averaged = toy.loss(model);
  average.exchange();
  EXPECT_GT(final_scalar(averaged - toy.loss(model)), 0.1);
}

}  // namespace
}  // namespace sluice
