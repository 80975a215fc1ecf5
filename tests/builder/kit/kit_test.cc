// What values from PyTorch cannot show: initial weights, dropout, edge cases and refusals.
#include <gmock/gmock.h>

#include "sluice/lists.h"
#include "sluice/nn/attention.h"
#include "sluice/nn/layers.h"
#include "sluice/nn/losses.h"
#include "sluice/nn/recurrent.h"
#include "support/training.h"

namespace release_one_user {

using namespace sluice;

// Release 1.0 had no such functions, so its users wrote their own.
Var matmul(const Var& a, const Var& /*b*/) { return a + 1; }
Var linear(Var x, Var /*w*/, Var /*bias*/) { return x + 10; }
Var call_own(const Var& x) { return linear(matmul(x, x), x, x); }

}  // namespace release_one_user

namespace sluice::built {
namespace {

using testing::HasSubstr;

Var ones(Builder& b, const std::vector<Operand>& sizes) { return fill(b, 1.0, sizes); }

TEST(KitTest, AUsersOwnFunctionOfTheSameNameIsStillCalled) {
  EXPECT_EQ(outcome([](Builder& b) { b.result("y", release_one_user::call_own(b.constant(0))); }),
            "y = 11");
}

TEST(KitTest, WeightsAreDrawnWithinPyTorchsBounds) {
  Builder b;
  const nn::MultiheadAttention attention(b, 24, 2);
  const std::vector<std::pair<Var, double>> bounds{
      {attention.in_proj_weight, 0.25},
      {attention.in_proj_bias, 0},
      {attention.out_proj.weight, 1 / std::sqrt(24)},
      {attention.out_proj.bias, 0},
      {nn::Lstm(b, 9, 16).parameters()[0].second, 0.25},
      {nn::Conv1d(b, 8, 200, 4, {.groups = 2}).bias, 0.25},
      {nn::ConvTranspose2d(b, 50, 4, 2).weight, 0.25}};
  for (size_t i = 0; i < bounds.size(); ++i) {
    b.result("most" + std::to_string(i), reduce_max(abs(bounds[i].first)));
  }
  const Results results = Executor({.workers = 1}).run(b.build());
  for (size_t i = 0; i < bounds.size(); ++i) {
    const double most = results["most" + std::to_string(i)].item<float>();
    EXPECT_TRUE(most <= bounds[i].second && most >= 0.95 * bounds[i].second) << i << ": " << most;
  }
}

TEST(KitTest, DropoutActsOnlyInTraining) {
  const auto differ = [](const nn::Module& layer, Builder& b) {
    const Var x = random_normal(b, {4, 2, 4});
    for (const bool training : {true, false}) {
      layer.train(training);
      const Var first = layer(x);
      b.result(training ? "training" : "eval", reduce_max(first != layer(x)));
    }
  };
  const std::string expected = "training = true; eval = false";
  EXPECT_EQ(outcome([&](Builder& b) { differ(nn::MultiheadAttention(b, 4, 2, {0.5}), b); }),
            expected);
  EXPECT_EQ(outcome([&](Builder& b) { differ(nn::TransformerEncoderLayer(b, 4, 2, {8}), b); }),
            expected);
  EXPECT_EQ(
      outcome([&](Builder& b) { differ(nn::Gru(b, 4, 3, {.layers = 2, .dropout = 0.5}), b); }),
      expected);
}

TEST(KitTest, ListsAreValues) {
  EXPECT_EQ(outcome([](Builder& b) {
              const Var start = make_list({b.constant(1), 2});
              const Var longer = list_insert(list_append(start, 3), 0, 4);
              b.result("start", stack_list(start));
              b.result("edited", stack_list(list_erase(list_replace(longer, 1, 5))));
              b.result("last", list_at(longer, -1));
              b.result("none", list_length(empty_list(b, Type::channel({DType::kBool}))));
            }),
            "start = [1, 2]; edited = [4, 5, 2]; last = 3; none = 0");
}

TEST(KitTest, RunningSumsGoEitherWayOverAnyNumberOfLanes) {
  EXPECT_EQ(outcome([](Builder& b) {
              const Var x = range(b, 1, 5);
              b.result("back", apply("cumsum", {x}, {{"reverse", 1}, {"exclusive", 1}}));
              const Var row = range(b, 0, 70);
              b.result("wide", reduce_min(gather(cumsum(tile(row, {3, 1}), 0), 2) == row * 3));
              b.result("empty", size(cumsum(ones(b, {0, 2}), 1)));
            }),
            "back = [9, 7, 4, 0]; wide = true; empty = 0");
}

TEST(KitTest, CertainProbabilitiesGiveAFiniteLossAndGradient) {
  Builder b;
  const Var p = b.constant(floats({0, 1, 0, 1})), y = cast<bool>(b.constant(floats({0, 1, 1, 0})));
  const Var losses = binary_cross_entropy(p, y, {.reduction = "none"});
  const Var slope = gradients(reduce_sum(losses), {p})[0];
  EXPECT_TRUE(end_near({losses, slope}, {0, 0, 100, 100, 1, -1, 0, 0}));
}

TEST(KitTest, MisuseIsRefusedAtTheCallersLineWithItsCause) {
  const std::vector<std::pair<std::function<void(Builder&)>, std::string>> cases{
      {[](Builder& b) { tril(ones(b, {2})); }, "2 or more axes"},
      {[](Builder&) { tril(1); }, "a tensor, not a number"},
      {[](Builder& b) { conv(ones(b, {1, 1, 3}), ones(b, {1, 1, 1, 1})); }, "must have 3 axes"},
      {[](Builder& b) { max_pool(ones(b, {1, 1, 3}), {1, 2}); }, "one number"},
      {[](Builder& b) { nn::Conv1d(b, 1, 1, 1)(ones(b, {1, 2, 3})); }, "[1, 2, 3] has 2 channels"},
      {[](Builder& b) { nn::GroupNorm(b, 2, 2)(ones(b, {1, 4})); }, "[1, 4] has 4 channels, but"},
      {[](Builder& b) { nn::GroupNorm(b, 2, 3); }, "divide into the groups"},
      {[](Builder& b) { nn::RmsNorm(b, {3})(ones(b, {3, 1})); }, "is 1, but must be 3"},
      {[](Builder& b) { nn::Upsample(2, {"cubic"})(ones(b, {1, 1, 2})); }, "not nearest or linear"},
      {[](Builder& b) { interpolate(ones(b, {1, 1, 2, 2}), {3}); }, "needs 2 sizes, not 1"},
      {[](Builder& b) { huber_loss(ones(b, {2, 1}), ones(b, {2})); }, "target must have 2 axes"},
      {[](Builder& b) { huber_loss(ones(b, {}), ones(b, {}), {1, "all"}); }, "not mean, sum"},
      {[](Builder& b) { cross_entropy(ones(b, {2, 3}), ones(b, {2})); }, "must be integers, or"},
      {[](Builder& b) { nn::MultiheadAttention(b, 5, 2); }, "does not divide into 2 heads"},
      {[](Builder& b) { nn::MultiheadAttention(b, 2, 1)(ones(b, {1, 1, 3})); }, "\"linear\""},
      {[](Builder& b) { nn::TransformerEncoderLayer(b, 2, 1)(ones(b, {1, 2})); }, "3 axes"},
      {[](Builder& b) { nn::Lstm(b, 2, 2)(ones(b, {1, 2})); }, "must have 3 axes"},
      {[](Builder& b) { nn::Gru(b, 1, 1).run(ones(b, {1, 1, 1}), {{}, b.var(0)}); }, "no cell"},
      {[](Builder& b) { nn::Linear(ones(b, {2})); }, "the weight must have 2 axes"},
      {[](Builder&) { optim::warm_up(0); }, "an integer from 1 up"},
  };
  for (const auto& [write, cause] : cases) {
    EXPECT_THAT(refusal(write), testing::AllOf(HasSubstr("kit_test.cc:"), HasSubstr(cause)));
  }
}

TEST(KitTest, WhatOnlyTheRunCanSeeFailsIt) {
  const auto open = [](Builder& b, int rows) { return ones(b, {b.param("rows", rows), 1, 1}); };
  const std::vector<std::pair<std::function<Var(Builder&)>, std::string>> cases{
      {[&](Builder& b) { return huber_loss(ones(b, {3, 1, 1}), open(b, 1)); },
       "the size of axis 0 of the target is 1, but must be 3"},
      {[&](Builder& b) { return binary_cross_entropy(open(b, 2) * 2, ones(b, {2, 1, 1})); },
       "probabilities outside [0, 1] is 2"},
      {[&](Builder& b) {
         return nn::Gru(b, 1, 1).run(open(b, 2), {.lengths = fill(b, 3, {1})}).hidden;
       },
       "greatest of the lengths is 3, but must be from 0 to 2"},
      {[&](Builder& b) { return nn::Gru(b, 1, 1)(open(b, 0)); }, "length of the sequences is 0"}};
  for (const auto& one : cases) {
    EXPECT_THAT([&] { outcome([&](Builder& b) { b.result("y", one.first(b)); }); },
                testing::ThrowsMessage<RunError>(
                    testing::AllOf(HasSubstr("kit_test.cc:"), HasSubstr(one.second))));
  }
}

}  // namespace
}  // namespace sluice::built
