#include "sluice/nn.h"

#include <gtest/gtest.h>

#include "sluice/executor.h"
#include "sluice/ops.h"
#include "sluice/optim.h"
#include "sluice/tensor_files.h"
#include "support/kernel_call.h"
#include "support/near.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice {
namespace {

class NnTest : public testing::Test {
 protected:
  Var any(const Shape& shape) { return b.constant(random_eighths(random_, shape)); }
  Results run(Feeds feeds = {}, uint64_t seed = 0) {
    return Executor({.workers = 2}).run(b.build(), std::move(feeds), {.seed = seed});
  }

  // Checked by expect_pairs_near().
  void pair_up(const std::vector<Var>& actual, const std::vector<Var>& expected) {
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i, ++pairs_) {
      b.result("actual" + std::to_string(pairs_), actual[i]);
      b.result("expected" + std::to_string(pairs_), expected[i]);
    }
  }
  void expect_pairs_near(double tolerance = 1e-5) {
    const Results results = run();
    for (int i = 0; i < pairs_; ++i) {
      EXPECT_TRUE(is_near(results["actual" + std::to_string(i)].tensor(),
                          results["expected" + std::to_string(i)].tensor(), tolerance))
          << "pair " << i;
    }
  }

  static std::string names_in(const nn::Weights& weights) {
    std::string names;
    for (const auto& [name, var] : weights) names += name + to_string(var.type().shape()) + " ";
    return names;
  }
  static std::string refusal(const std::function<void()>& misuse) {
    try {
      misuse();
    } catch (const InvalidProgram& error) {
      return error.what();
    }
    return "";
  }

  Builder b;

 private:
  std::mt19937 random_{1};
  int pairs_ = 0;
};

struct TwiceThrough : nn::Module {
  explicit TwiceThrough(Builder& b)
      : gain(parameter("gain", b.constant(2.0))),
        first(add("first", nn::Linear(b, 2, 2, {.bias = false}))),
        again(add("again", first)),
        drop(add("drop", nn::Dropout())) {}
  Var forward(const Var& x) const override { return drop(gain * again(first(x))); }

  Var gain;
  nn::Linear first, again;
  nn::Dropout drop;
};

TEST_F(NnTest, WeightsHavePyTorchsNamesAndShapes) {
  const nn::Sequential model{nn::Conv2d(b, 4, 6, {3, 2}, {.groups = 2}), nn::BatchNorm(b, 6),
                             [](Var x) { return tanh(x); }, nn::Mlp(b, {5, 4, 3}),
                             nn::LayerNorm(b, {3})};
  const std::string rest =
      "3.0.weight[4, 5] 3.0.bias[4] 3.2.weight[3, 4] 3.2.bias[3] 4.weight[3] 4.bias[3] ";
  const std::string start = "0.weight[6, 2, 3, 2] 0.bias[6] 1.weight[6] 1.bias[6] ";
  EXPECT_EQ(names_in(model.parameters()), start + rest);
  EXPECT_EQ(names_in(model.state()),
            start + "1.running_mean[6] 1.running_var[6] 1.num_batches_tracked[] " + rest);
}

TEST_F(NnTest, AModuleUsedTwiceIsTrainedOnceAndModesReachItsParts) {
  const TwiceThrough model(b);
  EXPECT_EQ(names_in(model.parameters()), "gain[] first.weight[2, 2] ");
  EXPECT_EQ(names_in(model.state()), "gain[] first.weight[2, 2] again.weight[2, 2] ");
  model.eval();
  const Var x = any({3, 2});
  pair_up({model(x)}, {2 * model.first(model.first(x))});
  expect_pairs_near();
}

TEST_F(NnTest, InitialWeightsHavePyTorchsDistributionsAndFollowTheSeed) {
  const auto report = [&](const std::string& name, const Var& w) {
    b.result(name + ".top", reduce_max(abs(w)));
    b.result(name + ".mean", reduce_mean(w));
    b.result(name + ".square", reduce_mean(w * w));
  };
  report("linear", nn::Linear(b, 100, 90).weight);
  report("bias", nn::Linear(b, b.param("inputs", 100), 9000).bias);
  report("conv", nn::Conv2d(b, 8, 90, 5, {.groups = 2}).weight);
  report("embedding", nn::Embedding(b, 100, 90).weight);
  const Results results = run();
  for (const std::string name : {"linear", "bias", "conv"}) {
    EXPECT_NEAR(results[name + ".top"].item<float>(), 0.0995, 0.00051) << name;
    EXPECT_NEAR(results[name + ".mean"].item<float>(), 0, 0.003) << name;
    EXPECT_NEAR(results[name + ".square"].item<float>(), 0.01 / 3, 0.0002) << name;
  }
  EXPECT_NEAR(results["embedding.square"].item<float>(), 1, 0.07);
  EXPECT_NE(results["linear.mean"].tensor(), results["conv.mean"].tensor());
  EXPECT_EQ(results["linear.mean"].tensor(), run()["linear.mean"].tensor());
  EXPECT_NE(results["linear.mean"].tensor(), run({}, 1)["linear.mean"].tensor());
}

TEST_F(NnTest, BatchNormKeepsRunningStatisticsInTrainingAndUsesThemAfter) {
  const nn::BatchNorm norm(b, 1, {.epsilon = 0, .momentum = 0.5});
  const optim::Sgd frozen(norm, {.rate = 0});
  const Var x = b.constant(Tensor({2, 1}, {2.0F, 6.0F}));
  b.repeat(2, [&] { frozen.minimize(reduce_sum(norm(x))); });
  norm.eval();
  const Var y = norm(x);
  pair_up({y, norm.running_mean, norm.running_var, norm.num_batches_tracked},
          {(x - 3) / 2.5, fill(b, 3.0, {1}), fill(b, 6.25, {1}), b.constant(2)});
  expect_pairs_near();
}

TEST_F(NnTest, DropoutDiffersEachTurnAndIsOffInEval) {
  const nn::Dropout drop(0.25);
  const Var ones = fill(b, 1.0, {4000});
  Var product = b.var(ones);
  b.repeat(2, [&] { product *= drop(ones); });
  drop.eval();
  pair_up({reduce_mean(sign(product)), reduce_max(product), reduce_min(drop(ones))},
          {b.constant(0.5625), b.constant(16.0 / 9), b.constant(1.0)});
  expect_pairs_near(0.04);
}

TEST_F(NnTest, EmbeddingTrainsOnlyTheRowsThatWereUsed) {
  const nn::Embedding table(b, 3, 1);
  const Var before = b.var(table.weight);
  optim::Sgd(table, {.rate = 1}).minimize(reduce_sum(table(b.constant(Tensor({3}, {2, 0, 2})))));
  pair_up({before - table.weight}, {b.constant(Tensor({3, 1}, {1.0F, 0.0F, 2.0F}))});
  expect_pairs_near();
}

TEST_F(NnTest, EmbeddingFailsOnANegativeIdThoughGatherCountsFromTheEnd) {
  const nn::Embedding table(b, 3, 1);
  pair_up({gather(table.weight, -1)}, {table(b.param("id", 2))});
  expect_pairs_near(0);
  for (const int64_t id : {-1, -3, 3}) {
    EXPECT_TRUE(says(outcome_of<RunError>([&] { run({{"id", id}}); }),
                     "index " + std::to_string(id) + " is out of range"));
  }
}

TEST_F(NnTest, CrossEntropyTakesAxisOneForTheClassesAndSaysSo) {
  const Var scores = reshape(pow(cast<float>(range(b, 0, 12)), 2) / 16, {2, 3, 2});
  // What torch.nn.functional.cross_entropy gives.
  pair_up({cross_entropy(scores, b.constant(Tensor({2, 2}, {0, 2, 1, 1})))},
          {b.constant(1.757503)});
  expect_pairs_near();
  EXPECT_TRUE(says(refusal([&] { cross_entropy(scores, fill(b, 0, {2, 3})); }),
                   "the classes are axis 1 of the scores [2, 3, 2]"));
}

TEST_F(NnTest, OptimizersTakePyTorchsStepsAsTheRateChanges) {
  const auto train = [&](auto make, float first, float second) {
    const Var w = b.var(b.constant(Tensor({2}, {1.0F, -2.0F})));
    const auto optimizer = make(w);
    b.repeat(3, [&] {
      optimizer.minimize(reduce_sum(w * w * w));
      optimizer.set_rate(optimizer.rate() / 2);
    });
    pair_up({w}, {b.constant(Tensor({2}, {first, second}))});
  };
  // What torch.optim gives with these settings.
  train([](Var w) { return optim::Sgd({w}, {.rate = 0.1, .momentum = 0.9, .clip_norm = 2}); },
        0.8857878F, -2.5126047F);
  train([](Var w) { return optim::Adam({w}, {.rate = 0.1, .weight_decay = 3}); }, 0.8256895F,
        -2.1751444F);
  train([](Var w) { return optim::AdamW({w}, {.rate = 0.1}); }, 0.8244103F, -2.1715605F);
  expect_pairs_near();
}

TEST_F(NnTest, UnequalMicrobatchesAccumulateToTheWholeBatchOverTwoSteps) {
  const nn::Mlp model(b, {4, 5, 3});
  const optim::Sgd sgd(model, {.rate = 0.5});
  const optim::Accumulator accumulator(model);
  const Var x = any({8, 4}), y = b.constant(Tensor({8}, {0, 1, 2, 2, 1, 0, 0, 2}));
  for (int step = 0; step < 2; ++step) {
    b.repeat(3, [&](Var i) {
      const Var rows = slice(x, 0, 3 * i, 3 * i + 3), labels = slice(y, 0, 3 * i, 3 * i + 3);
      accumulator.add(sgd.gradients(cross_entropy(model(rows), labels)), size(labels));
    });
    const std::vector<Var> mean = accumulator.take();
    pair_up(mean, sgd.gradients(cross_entropy(model(x), y)));
    sgd.apply(mean);
  }
  pair_up({accumulator.take()[1]}, {fill(b, 0.0, {5})});
  expect_pairs_near();
}

TEST_F(NnTest, GradientsCanBeSentToTheBlockThatAppliesThem) {
  const nn::Linear model(b, 2, 1);
  const optim::Sgd sgd(model, {.rate = 1});
  const Var x = b.constant(Tensor({1, 2}, {3.0F, 4.0F})), before = b.var(model.weight);
  const Var channel = b.channel(model.parameters().types());
  b.go([&] {
    const std::vector<Var> gradients = sgd.gradients(reduce_sum(model(x)));
    b.send(channel, {gradients.begin(), gradients.end()});
  });
  sgd.apply(b.recv_all(channel));
  pair_up({before - model.weight}, {x});
  expect_pairs_near();
}

TEST_F(NnTest, FedWeightsReplaceTheInitialOnesAndTheRestStay) {
  const TwiceThrough model(b);
  model.parameters().feed_if_given("weights");
  b.results("weights", model.parameters());
  const Tensor given({2, 2}, {1.0F, 2.0F, 3.0F, 4.0F});
  const Results matrix = run({{"weights.first.weight", given}}),
                gain = run({{"weights.gain", 0.0F}});
  EXPECT_EQ(matrix["weights.first.weight"].tensor(), given);
  EXPECT_EQ(matrix["weights.gain"].item<float>(), 2);
  EXPECT_EQ(gain["weights.first.weight"].tensor(), run()["weights.first.weight"].tensor());
  EXPECT_EQ(gain["weights.gain"].item<float>(), 0);
  EXPECT_THROW(run({{"weights.first.weight", Tensor({1, 2}, {1.0F, 2.0F})}}), Error);
  model.parameters().feed("required");
  EXPECT_THROW(run(), InvalidInput);
}

TEST_F(NnTest, TrainingResumesFromSavedWeightsAndOptimizerState) {
  const Scratch folder;
  const Var weights = b.constant(folder / "w.safetensors");
  const Var moments = b.constant(folder / "o.safetensors");
  const nn::Mlp model(b, {3, 4, 2}), resumed(b, {3, 4, 2});
  const optim::Adam adam(model, {.rate = 0.1}), resumed_adam(resumed);
  const Var x = any({5, 3}), y = any({5, 2});
  b.repeat(3, [&] { adam.minimize(mean_squared_error(model(x), y)); });
  model.state().save(weights);
  adam.state().save(moments);
  resumed.state().load(weights);
  resumed_adam.state().load(moments);
  adam.minimize(mean_squared_error(model(x), y));
  resumed_adam.minimize(mean_squared_error(resumed(x), y));
  pair_up(resumed.state(), model.state());
  expect_pairs_near(0);
  EXPECT_EQ(load_group(folder / "w.safetensors").at(3).first, "2.weight");
}

TEST_F(NnTest, MisuseIsRefusedAtTheUsersLine) {
  const nn::Mlp model(b, {3, 4, 2});
  const Var x = any({5, 7});
  const std::vector<std::tuple<int, std::function<void()>, const char*>> misuses{
      {__LINE__, [&] { model(x); }, "x has rows of 7"},
      {__LINE__, [&] { nn::Mlp(b, {3, 0}); }, "from 1 up"},
      {__LINE__, [&] { nn::Mlp(b, {3}); }, "at least two"},
      {__LINE__, [&] { nn::Conv2d(b, 3, 4, 1, {.groups = 2}); }, "groups"},
      {__LINE__, [&] { nn::Module()(x); }, "forward"},
      {__LINE__, [&] { optim::Adam{nn::Relu()}; }, "no parameters"},
      {__LINE__, [&] { optim::Adam(model).apply({x}); }, "not 1 for 4"},
      {__LINE__, [&] { optim::Sgd({b.var(x)}).apply({any({2})}); }, "grad has the shape"},
      {__LINE__, [&] { model.state().assign({x}); }, "1 value cannot replace 4"},
  };
  for (const auto& [line, misuse, cause] : misuses) {
    const std::string message = refusal(misuse);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, message);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "nn_test.cc:" + std::to_string(line), message);
  }
}

}  // namespace
}  // namespace sluice
