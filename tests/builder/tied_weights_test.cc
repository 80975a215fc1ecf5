// One weight under several names. The numbers are PyTorch's.
#include "sluice/feeds.h"
#include "support/scratch.h"
#include "support/training.h"

namespace sluice::built {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

struct TiedHead : nn::Module {
  explicit TiedHead(Builder& b)
      : embedding(add("embedding", nn::Embedding(b, 3, 2))),
        head(parameter("head", embedding.weight)) {}
  Var forward(const Var& ids) const override {
    return apply("matmul", {embedding(ids), transpose(head)});
  }

  nn::Embedding embedding;
  Var head;
};

const std::vector<float> kTiedValues{0.5F, -1, 1, 0.25F, -0.5F, 2};

Tensor tied_table() { return {{3, 2}, kTiedValues}; }

TEST(TiedWeights, AreOneParameterThatBothUsesTrain) {
  Builder b;
  const TiedHead model(b);
  EXPECT_EQ(model.parameters().size(), 1);
  EXPECT_EQ(model.state().at(1).first, "head");
  model.embedding.weight.assign(b.constant(tied_table()));
  const optim::Sgd sgd(model, {.rate = 0.5});
  const Var ids = b.constant(Tensor({2}, {0, 2})), next = b.constant(Tensor({2}, {1, 0}));
  b.repeat(2, [&] { sgd.minimize(cross_entropy(model(ids), next)); });
  const std::vector<float> trained{0.4600738F,    0.01716229F, 1.157402F,
                                   -0.004757561F, -0.1198424F, 0.5567186F};
  EXPECT_TRUE(end_near({model.embedding.weight}, trained));
  EXPECT_TRUE(end_near({model.head}, trained));
}

TEST(TiedWeights, AVariableListedTwiceIsClippedAndSteppedOnce) {
  Builder b;
  const Var w = b.var(b.constant(floats({1, -2})));
  const optim::AdamW adam({w, w}, {.rate = 0.1, .clip_norm = 2});
  const Var plain = b.var(1.0);
  const optim::Sgd sgd({plain, plain}, {.rate = 1, .clip_norm = 0.25});
  b.repeat(3, [&] {
    adam.minimize(reduce_sum(w * w * w));
    sgd.minimize(plain * 4);
  });
  EXPECT_TRUE(end_near({w, plain}, {0.7040191F, -2.29381F, 0.25F}));
}

class TiedFile : public testing::TestWithParam<std::string> {
 protected:
  testing::AssertionResult gives_the_table(const NamedTensors& stored) const {
    const std::string file = folder_ / "weights.safetensors";
    save_group(file, stored);
    Builder b;
    const TiedHead model(b);
    if (GetParam() == "load") model.state().load(b.constant(file));
    if (GetParam() == "feed") model.state().feed("weights");
    if (GetParam() == "feed_if_given") model.state().feed_if_given("weights");
    return end_near(
        {model.head}, kTiedValues,
        GetParam() == "load" ? Feeds() : load_feeds(b.build().params(), "weights", file));
  }

 private:
  Scratch folder_;
};

TEST_P(TiedFile, NeedsOnlyOneOfTheNames) {
  EXPECT_TRUE(gives_the_table({{"embedding.weight", tied_table()}}));
  EXPECT_TRUE(gives_the_table({{"head", tied_table()}}));
  EXPECT_TRUE(gives_the_table({{"embedding.weight", tied_table()}, {"head", tied_table()}}));
}

TEST_P(TiedFile, IsRefusedWithNeitherNameOrWithTwoValues) {
  const NamedTensors neither{{"other", tied_table()}};
  const NamedTensors two{{"embedding.weight", tied_table()},
                         {"head", Tensor::zeros(DType::kFloat32, {3, 2})}};
  EXPECT_THAT([&] { return gives_the_table(neither); },
              ThrowsMessage<Error>(HasSubstr("no tensor \"embedding.weight\"")));
  EXPECT_THAT([&] { return gives_the_table(two); },
              ThrowsMessage<Error>(HasSubstr("different values")));
}

INSTANTIATE_TEST_SUITE_P(Ways, TiedFile, testing::Values("load", "feed", "feed_if_given"),
                         [](const auto& test) { return test.param; });

TEST(TiedWeights, MustBeFedByOneOfTheirNames) {
  Builder b;
  const TiedHead model(b);
  model.state().feed("weights");
  EXPECT_TRUE(end_near({model.embedding.weight}, kTiedValues, {{"weights.head", tied_table()}}));
  EXPECT_THAT([&] { outcome(b.build()); }, ThrowsMessage<RunError>(HasSubstr("is not fed")));
}

}  // namespace
}  // namespace sluice::built
