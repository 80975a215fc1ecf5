#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <numeric>

#include "kernels/random/generator.h"
#include "support/kernel_call.h"

namespace sluice {
namespace {

Tensor drawn_with_seed(uint64_t seed, const char* kernel, std::vector<Value> args,
                       const Attributes& attributes = {}) {
  InlineHost host;
  host.run_seed = seed;
  return call_all(host, kernel, std::move(args), attributes)[0].tensor();
}

double mean_of_drawn(const Tensor& x) {
  return call("reduce_mean", {call("cast", {x}, {{"to", DType::kFloat64}})}).item<double>();
}

TEST(RandomKernelTest, PhiloxGivesThePublishedAnswers) {
  EXPECT_EQ(philox({0, 0, 0, 0}, 0), (RandomBlock{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822),
            (RandomBlock{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

// If this fails, users' seeded runs and snapshots have changed. Do not update the numbers.
TEST(RandomKernelTest, ASeedAndKeysGiveTheSameNumbersInEveryRelease) {
  EXPECT_EQ(drawn_with_seed(42, "random_uniform", {5L, 1L, -2L},
                            {{"shape", -1}, {"dtype", DType::kInt32}, {"high", 1000}}),
            Tensor({5}, {54, 596, 827, 750, 284}));
  EXPECT_EQ(
      drawn_with_seed(42, "random_uniform", {1L, -2L}, {{"shape", 2}, {"dtype", DType::kFloat64}}),
      Tensor({2}, {0.05426749287384025, 0.5964257449662389}));
  EXPECT_FLOAT_EQ(drawn_with_seed(42, "random_normal", {1L, -2L}).item<float>(), -0.27459517F);
  EXPECT_EQ(drawn_with_seed(42, "random_permutation", {6L, 1L, -2L}),
            Tensor({6}, {1L, 5L, 4L, 3L, 2L, 0L}));
  EXPECT_EQ(drawn_with_seed(42, "dropout", {call("fill", {1.0, 8L}), 0.5, true, 1L, -2L}),
            Tensor({8}, std::vector<double>{0, 0, 0, 0, 2, 2, 0, 0}));
  EXPECT_EQ(drawn_with_seed(42, "multinomial", {Tensor::zeros(DType::kFloat32, {10}), 1L, -2L},
                            {{"sample_size", 5}}),
            Tensor({5}, {0, 5, 8, 7, 2}));
}

TEST(RandomKernelTest, ALongPermutationTakesTheKeysDrawsInOrder) {
  constexpr int64_t kCount = 300;
  std::vector<int64_t> order(kCount);
  std::iota(order.begin(), order.end(), 0);
  Random random(RandomKey(42).with(7));
  for (int64_t left = kCount; left > 1; --left)
    std::swap(order[left - 1], order[random.below(left)]);
  EXPECT_EQ(drawn_with_seed(42, "random_permutation", {kCount, 7L}), Tensor({kCount}, order));
}

TEST(RandomKernelTest, TheSeedAndEachKeyAndTheirOrderMatter) {
  const auto draw = [](uint64_t seed, std::vector<Value> keys) {
    return drawn_with_seed(seed, "random_uniform", std::move(keys), {{"shape", 4}});
  };
  const Tensor usual = draw(0, {1L, 2L});
  EXPECT_EQ(usual, draw(0, {1, uint8_t{2}}));
  EXPECT_NE(usual, draw(1, {1L, 2L}));
  EXPECT_NE(usual, draw(0, {2L, 1L}));
  EXPECT_NE(usual, draw(0, {1L, 2L, 0L}));
}

TEST(RandomKernelTest, ATensorDrawnInPiecesContinuesOneSequence) {
  InlineHost host;
  const Tensor x =
      call_all(host, "random_uniform", {}, {{"shape", 20'000}, {"dtype", DType::kFloat64}})[0]
          .tensor();
  EXPECT_GT(host.pieces_run, 1);
  Random whole(RandomKey(0));
  for (const double value : x.values<double>()) ASSERT_EQ(value, whole.uniform());
  EXPECT_EQ(Random(RandomKey(0), 3).uniform(), x.values<double>()[3]);
}

TEST(RandomKernelTest, DistributionsHaveTheirMomentsAndBounds) {
  const Tensor uniform = call("random_uniform", {}, {{"shape", 20'000}, {"low", -1}, {"high", 3}});
  EXPECT_NEAR(mean_of_drawn(uniform), 1, 0.04);
  EXPECT_GE(call("reduce_min", {uniform}).item<float>(), -1);
  const Tensor narrow =
      call("random_uniform", {}, {{"shape", 100}, {"low", 1}, {"high", 1 + 0x1p-23}});
  EXPECT_EQ(call("reduce_max", {narrow}), Tensor(1.0F));
  const Tensor normal = call("random_normal", {}, {{"shape", 20'000}, {"mean", 1}, {"scale", 2}});
  EXPECT_NEAR(mean_of_drawn(normal), 1, 0.06);
  EXPECT_NEAR(mean_of_drawn(call("less", {normal, 3.0F})), 0.8413, 0.01);
  EXPECT_NE(call_error("random_uniform", {}, {{"dtype", DType::kUint8}, {"high", 257}}), "");
}

TEST(RandomKernelTest, MultinomialFollowsTheSoftmaxAndNeverDrawsAMaskedClass) {
  const Tensor logits({4}, {-HUGE_VAL, 1000.0, 1000 + std::log(3), -HUGE_VAL});
  const Tensor drawn = call("multinomial", {logits}, {{"sample_size", 10'000}});
  EXPECT_NEAR(mean_of_drawn(drawn), 1.75, 0.02);
  EXPECT_EQ(call("clip", {drawn, 1, 2}), drawn);
  EXPECT_NE(call_error("multinomial", {Tensor({2}, {0.0, std::nan("")})}), "");
}

TEST(RandomKernelTest, EveryPermutationIsEquallyLikely) {
  std::map<std::string, int> counts;
  for (int64_t key = 0; key < 1200; ++key)
    ++counts[to_string(call("random_permutation", {3L, key}))];
  EXPECT_EQ(counts.size(), 6);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 200, 50) << order;
}

TEST(RandomKernelTest, DropoutKeepsTheMeanAndDoesNothingOutsideTraining) {
  const Tensor ones = call("fill", {1.0F, 20'001L});
  const Tensor dropped = call("dropout", {ones, 0.25, true});
  EXPECT_NEAR(mean_of_drawn(call("equal", {dropped, 0.0F})), 0.25, 0.015);
  EXPECT_NEAR(mean_of_drawn(dropped), 1, 0.02);
  EXPECT_EQ(call("dropout", {ones, 0.25, false}), ones);
  EXPECT_NE(call_error("dropout", {ones, 1.0, true}), "");
}

TEST(RandomKernelTest, HashBucketsAreThoseOfXxh64) {
  EXPECT_EQ(call("hash_bucket", {Tensor({2}, std::vector<std::string>{"", "sluice"}), 1'000'003L}),
            Tensor({2}, {789609L, 774956L}));
  EXPECT_EQ(call("hash_bucket", {Tensor({2}, {7, -1}), 1'000'003L}),
            Tensor({2}, {966632L, 594702L}));
  EXPECT_NE(call_error("hash_bucket", {1L, 0L}), "");
}

}  // namespace
}  // namespace sluice
