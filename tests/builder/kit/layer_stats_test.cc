#include <gmock/gmock.h>

#include <map>

#include "sluice/nn/recurrent.h"
#include "support/training.h"

namespace sluice::built {
namespace {

struct TwoParts : nn::Module {
  explicit TwoParts(Builder& b)
      : body(add("body", nn::Sequential{nn::Linear(b, 8, 8), nn::LayerNorm(b, {8})})),
        head(add("head", nn::Linear(b, 8, 8))) {}
  Var forward(const Var& x) const override { return softmax(head(nn::Flatten()(body(x)))); }

  nn::Sequential body;
  nn::Linear head;
};

Stats stats_of_saved(const Builder& b) {
  Executor executor({.workers = 1});
  Run run = executor.start(Program::parse(b.build().serialize(Program::Format::kText)), {},
                           {.stats = true});
  run.wait();
  return run.stats();
}

std::map<std::string, int64_t> calls_by_layer(const Stats& stats) {
  std::map<std::string, int64_t> calls;
  for (const Stats::Layer& layer : stats.layers) calls[layer.name] = layer.calls;
  return calls;
}

Stats stats_of_two_parts(bool trains) {
  Builder b;
  const TwoParts model(b);
  const optim::Sgd sgd(model);
  b.result("loss", 0.0);
  b.repeat(3, [&] {
    const Var loss = reduce_sum(log(model(random_normal(b, {8, 8}))));
    b.result("loss", trains ? sgd.minimize(loss) : loss);
  });
  return stats_of_saved(b);
}

TEST(LayerStatsTest, ALayerHasItsOwnKernelsItsPartsAndTheirGradients) {
  const Stats trained = stats_of_two_parts(true);
  const auto both = calls_by_layer(trained), forward = calls_by_layer(stats_of_two_parts(false));
  EXPECT_THAT(both, testing::ElementsAre(testing::Key("model"), testing::Key("model.body"),
                                         testing::Key("model.body.0"), testing::Key("model.body.1"),
                                         testing::Key("model.head")));
  EXPECT_EQ(both.at("model.body"), both.at("model.body.0") + both.at("model.body.1"));
  EXPECT_GT(both.at("model"), both.at("model.body") + both.at("model.head"));
  for (const auto& [name, calls] : forward) EXPECT_GT(both.at(name), calls) << name;
  EXPECT_THAT(to_string(trained), testing::ContainsRegex("\nmodel.body.1 +[0-9]+ +[0-9.]+ ms\n"));
}

TEST(LayerStatsTest, SeparateModelsHaveSeparateRows) {
  Builder b;
  const nn::Linear first(b, 8, 8);
  const nn::Gru second(b, 8, 8);
  b.result("y", second(first(random_normal(b, {2, 8, 8}))));
  EXPECT_THAT(calls_by_layer(stats_of_saved(b)),
              testing::ElementsAre(testing::Key("model"), testing::Key("model_2")));
}

TEST(LayerStatsTest, MessagesKeepTheirPlainPlace) {
  const std::string place = line_below(1);
  const auto write = [](Builder& b) { nn::Mlp(b, {2, 2})(fill(b, 1.0, {3})); };
  EXPECT_THAT(refusal(write), testing::StartsWith(place + " error: kernel \"linear\""));
}

}  // namespace
}  // namespace sluice::built
