#include <gtest/gtest.h>

#include <cmath>

#include "support/kernel_call.h"
#include "support/scratch.h"

namespace sluice {
namespace {

// Tables of width 2 whose weights start at zero, and whose rules are SGD unless a test says not.
class SparseTableTest : public testing::Test {
 protected:
  using Floats = std::vector<float>;
  using Keys = std::vector<int64_t>;
  // The first stored floats.
  enum { kSlot, kUnseenDays, kDeltaScore, kShows, kClicks, kW };

  void make(Attributes given) {
    given.insert({{"width", 2},
                  {"embedx_threshold", 0},
                  {"w_rule", "sgd"},
                  {"embedding_rule", "sgd"},
                  {"w_initial_range", 0},
                  {"embedding_initial_range", 0}});
    attributes_ = given;
    table_ = call_all("sparse_table", {}, attributes_)[0];
  }

  // Slot, shows, clicks, and the gradients of w and the embedding.
  void push(const Keys& keys, const Floats& records) {
    call_all("sparse_push",
             {table_, Tensor({std::ssize(keys)}, keys), Tensor({std::ssize(keys), 6}, records)});
  }

  Floats pull(int64_t key, bool create = true) {
    return floats_of(call("sparse_pull", {table_, key, create}));
  }
  Floats stored() { return floats_of(call_all("sparse_export", {table_, 0L})[1].tensor()); }
  int64_t rows() { return call("sparse_size", {table_}).item<int64_t>(); }

  Keys saved_keys(int64_t mode) {
    const Tensor keys = call("sparse_export", {table_, mode});
    return {keys.values<int64_t>().begin(), keys.values<int64_t>().end()};
  }

  static Floats floats_of(const Tensor& x) {
    return {x.values<float>().begin(), x.values<float>().end()};
  }

  static void expect_floats(const Floats& actual, const std::vector<double>& expected) {
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_NEAR(actual[i], expected[i], 1e-5) << i;
  }

  // The embedding and its rule's state after the gradients (2, 4) and (-2, 8), with two shows each.
  Floats after_two_steps(Attributes given) {
    make(std::move(given));
    push({1}, {0, 2, 0, 0, 2, 4});
    push({1}, {0, 2, 0, 0, -2, 8});
    const Floats row = stored();
    return {row.begin() + kW + 1, row.end()};
  }

  Attributes attributes_;
  Value table_;
};

TEST_F(SparseTableTest, APullCreatesARowOnlyIfAskedTo) {
  make({{"embedding_initial_range", 0.5}});
  EXPECT_EQ(pull(-7, false), Floats(5));
  EXPECT_EQ(rows(), 0);
  const Floats record = pull(-7);
  EXPECT_EQ(stored(), (Floats{-1, 0, 0, 0, 0, 0, record[3], record[4]}));
  EXPECT_TRUE(record[3] != record[4] && std::abs(record[3]) <= 0.5 && std::abs(record[4]) <= 0.5);
  EXPECT_NE(pull(8), record);
}

TEST_F(SparseTableTest, APushMergesEqualKeysButForTheSlotAndThenStepsOnce) {
  make({{"nonclk_coeff", 0.2}, {"w_rule", "adagrad"}});
  push({5, 5}, {3, 4, 1, 4, 1, 0, 9, 6, 5, 16, 1, -4});
  expect_floats(stored(), {3, 0, 6.8, 10, 6, -0.1, 4, -0.1, 0.2});
  expect_floats(pull(5), {10, 6, -0.1, -0.1, 0.2});
}

TEST_F(SparseTableTest, EachRuleTakesItsSteps) {
  const auto damping = [](double sum) { return std::sqrt(3 / (3 + sum)); };
  expect_floats(after_two_steps({}), {0, -0.6});
  expect_floats(after_two_steps({{"embedding_min_bound", -0.25}, {"embedding_max_bound", -0.01}}),
                {-0.01, -0.25});
  expect_floats(after_two_steps({{"embedding_rule", "adagrad"}}),
                {-0.05 + 0.05 * damping(1), -0.1 - 0.2 * damping(4), 2, 20});
  expect_floats(after_two_steps({{"embedding_rule", "shared_adagrad"}}),
                {-0.05 + 0.05 * damping(2.5), -0.1 - 0.2 * damping(2.5), 11});
  expect_floats(after_two_steps({{"embedding_rule", "shared_adagrad"}, {"show_scale", 0}}),
                {-0.1 + 0.1 * damping(10), -0.2 - 0.4 * damping(10), 44});
  // With both betas at a half and a rate of 1, Adam's first step is -1.
  const auto second = [](double m, double v) { return -1 - m / std::sqrt(v * 0.75); };
  Attributes adam{{"embedding_rule", "adam"},
                  {"embedding_rate", 1},
                  {"embedding_beta1", 0.5},
                  {"embedding_beta2", 0.5}};
  expect_floats(after_two_steps(adam),
                {second(-0.5, 3), second(5, 36), -0.5, 5, 3, 36, 0.125, 0.125});
  adam["embedding_rule"] = "shared_adam";
  expect_floats(after_two_steps(adam),
                {second(-0.25, 4.5), second(4.75, 34.5), 2.25, 19.5, 0.125, 0.125});
}

TEST_F(SparseTableTest, ARowGetsItsEmbeddingOnceItsScoreReachesTheThreshold) {
  make({{"embedx_threshold", 2}});
  push({1}, {0, 1, 1, 0, 20, 20});
  EXPECT_EQ(call_all("sparse_export", {table_, 0L})[2].tensor(), Tensor({1}, {false}));
  push({1}, {0, 1, 1, 0, 20, 20});
  expect_floats(pull(1), {2, 2, 0, 0, 0});
  push({1}, {0, 1, 1, 0, 20, 20});
  expect_floats(pull(1), {3, 3, 0, -1, -1});
}

TEST_F(SparseTableTest, ANewKeyIsAdmittedWithTheProbabilityOfItsScore) {
  make({{"admit_by_score", 1}});
  Keys keys;
  Floats records;
  for (int64_t key = 0; key < 1000; ++key) {
    keys.push_back(key);
    records.insert(records.end(), {0, 3, 0, 0, 0, 0});
  }
  push(keys, records);
  EXPECT_NEAR(rows(), 300, 60);
  push(keys, records);
  EXPECT_NEAR(rows(), 510, 60);
}

TEST_F(SparseTableTest, ShrinkingDecaysAndThenDeletesRareAndStaleRows) {
  make({{"decay_rate", 0.5}, {"delete_after_unseen_days", 1}});
  push({1, 2, 3}, {0, 1, 1, 0, 0, 0, 0, 8, 8, 0, 0, 0, 0, 8, 8, 0, 0, 0});
  saved_keys(3);
  EXPECT_EQ(call("sparse_shrink", {table_}), Tensor(1L));
  EXPECT_EQ(saved_keys(3), (Keys{2, 3}));
  push({3}, {0, 0, 0, 0, 0, 0});
  EXPECT_EQ(call("sparse_shrink", {table_}), Tensor(1L));
  expect_floats(stored(), {0, 0, 8, 2, 2, 0, 0, 0});
}

TEST_F(SparseTableTest, DeltaAndBaseSavesHoldGoodRecentRows) {
  make({{"delta_keep_days", 0}});
  push({1, 2, 3}, {0, 1, 1, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 2, 2, 0, 0, 0});
  EXPECT_EQ(saved_keys(5), (Keys{1, 2, 3}));
  EXPECT_EQ(saved_keys(1), (Keys{2, 3}));
  push({2, 3}, {0, 2, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0});
  EXPECT_EQ(saved_keys(1), Keys{3});
  EXPECT_EQ(saved_keys(2), (Keys{2, 3}));
  push({2}, {0, 2, 0, 0, 0, 0});
  EXPECT_EQ(saved_keys(1), Keys{});
  saved_keys(3);
  EXPECT_EQ(saved_keys(2), Keys{});
  EXPECT_NE(call_error("sparse_export", {table_, 4L}), "");
}

TEST_F(SparseTableTest, TheTextFormLeavesOutAnEmbeddingBelowTheThreshold) {
  const Scratch scratch;
  const std::string path = scratch / "rows.txt";
  make({{"embedx_threshold", 2}, {"decay_rate", 0.5}});
  for (int turn = 0; turn < 2; ++turn) push({-1, 7}, {4, 4, 4, 5, 10, 20, 4, 1.5, 1.5, 5, 10, 20});
  push({7}, {4, 0, 0, 0, 10, 20});
  call("sparse_shrink", {table_});
  const std::vector<Value> out = call_all("sparse_export", {table_, 0L});
  call_all("sparse_save", {path, out[0], out[1], out[2]}, attributes_);
  EXPECT_EQ(file_bytes(path), "-1 4 0 8 4 4 -0.5 -0.5 -1\n7 4 0 3 1.5 1.5 -0.5\n");
  make(attributes_);
  const std::vector<Value> in = call_all("sparse_load", {path}, attributes_);
  call_all("sparse_import", {table_, in[0], in[1], in[2]});
  EXPECT_EQ(pull(-1), (Floats{4, 4, -0.5, -0.5, -1}));
  EXPECT_EQ(pull(7), (Floats{1.5, 1.5, -0.5, 0, 0}));
}

TEST_F(SparseTableTest, LoadingTakesEditedTextAndNamesTheLineOfAFault) {
  const Scratch scratch;
  make({});
  const std::string edited =
      scratch.write("a",
                    "\xEF\xBB\xBF"
                    "18446744073709551615\t0 0 0  1 1 0.5\r\n\r\n2 0 0 0 1 1 1e-1");
  EXPECT_EQ(call("sparse_load", {edited}, attributes_), Tensor({2}, {-1L, 2L}));
  const std::string cut = scratch.write("b", "1 0 0 0 1 1 0\n2 0 0 0 1 1 0 3");
  EXPECT_EQ(
      call_error("sparse_load", {cut}, attributes_),
      cut + ":2: 7 numbers follow the key, but a row of this table has 6, or 8 with its embedding");
  const std::string word = scratch.write("c", "1 0 0 zero 1 1 0\n");
  EXPECT_TRUE(call_error("sparse_load", {word}, attributes_).starts_with(word + ":1: \"zero\""));
}

TEST_F(SparseTableTest, ARestoredTableGoesOnExactlyAsTheOriginal) {
  make({{"embedding_rule", "adam"},
        {"embedding_rate", 0.3},
        {"w_initial_range", 1},
        {"admit_by_score", 1},
        {"embedx_threshold", 2},
        {"decay_rate", 0.5}});
  push({1, 2}, {0, 2, 2, 1, 1, 1, 0, 9, 9, 1, 1, 1});
  call("sparse_shrink", {table_});
  std::vector<Tensor> saved = static_cast<const Resource&>(*Access::object(table_)).save();
  const auto go_on = [&] {
    for (int64_t key = 1; key < 20; ++key) push({key}, {0, 5, 0, 1, 2, 3});
    push({1}, {0, 5, 5, 1, 2, 3});
    return stored();
  };
  const Floats expected = go_on();
  const Registry::Restore& restore = Registry::builtin()->resource("sparse_table");
  table_ = restore(saved);
  EXPECT_EQ(go_on(), expected);
  saved[5] = Tensor::zeros(DType::kFloat32, {2, 3});
  EXPECT_THROW(restore(saved), Error);
}

TEST_F(SparseTableTest, BadSettingsAndShapesAreRefused) {
  EXPECT_EQ(call_error("sparse_table", {}, {{"width", -1}}),
            "width is -1, but must be in [0, 65536]");
  EXPECT_NE(call_error("sparse_table", {}, {{"w_rule", "adamw"}}).find("shared_adam"),
            std::string::npos);
  EXPECT_NE(call_error("sparse_table", {}, {{"w_min_bound", 1}, {"w_max_bound", 0}}), "");
  make({});
  EXPECT_EQ(call_error("sparse_push", {table_, 1L, Tensor::zeros(DType::kFloat32, {5})}),
            "the records have the shape [5], not [6]");
}

}  // namespace
}  // namespace sluice
