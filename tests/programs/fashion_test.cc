#include <gtest/gtest.h>

#include "sluice/executor.h"
#include "support/scratch.h"

namespace sluice {
namespace {

Program fashion_program(const std::string& model) {
  return Program::load(SLUICE_SOURCE_DIR "/programs/fashion_" + model + ".pbtxt");
}

double fashion_accuracy(const std::string& model, const Feeds& feeds) {
  return Executor().run(fashion_program(model), feeds)["accuracy"].item<double>();
}

// A data folder of few images, whose class is the place of a bright stripe.
class FashionTest : public testing::TestWithParam<const char*> {
 protected:
  static constexpr int kSide = 28;

  FashionTest() {
    write_split("train", 74);
    write_split("t10k", 10);
  }

  Results train(int workers, const RunOptions& options = {}) {
    return Executor({.workers = workers})
        .run(fashion_program(GetParam()),
             {{"data", folder_.folder()}, {"epochs", 2}, {"batch", 32}}, options);
  }

  void write_split(const std::string& split, char count) const {
    std::string images{0, 0, 8, 3, 0, 0, 0, count, 0, 0, 0, kSide, 0, 0, 0, kSide};
    std::string labels{0, 0, 8, 1, 0, 0, 0, count};
    for (int i = 0; i < count; ++i) {
      labels += static_cast<char>(i % 10);
      for (int pixel = 0; pixel < kSide * kSide; ++pixel) {
        images += static_cast<char>(pixel / (2 * kSide) == i % 10 ? 255 : (pixel * (i + 1)) % 31);
      }
    }
    folder_.write(split + "-images-idx3-ubyte.gz", images);
    folder_.write(split + "-labels-idx1-ubyte.gz", labels);
  }

 private:
  Scratch folder_;
};

TEST_P(FashionTest, OneSeedGivesTheSameBitsOnAnyNumberOfWorkers) {
  const Results one = train(1);
  for (const int workers : {2, 4}) {
    const Results more = train(workers);
    for (const auto& [name, value] : one) {
      EXPECT_TRUE(more[name].tensor() == value.tensor()) << name << " on " << workers;
    }
  }
  const std::string last = std::prev(one.end())->first;
  EXPECT_FALSE(train(2, {.seed = 1})[last].tensor() == one[last].tensor());
}

TEST_P(FashionTest, ShowsProgressForEveryBatchAndTheShortLastOne) {
  std::vector<std::string> lines;
  train(2, {.on_progress = [&](std::string_view line) { lines.emplace_back(line); }});
  ASSERT_EQ(lines.size(), 6);
  EXPECT_TRUE(lines.back().starts_with("epoch 2 of 2, loss ")) << lines.back();
}

INSTANTIATE_TEST_SUITE_P(Models, FashionTest, testing::Values("mlp", "cnn"),
                         [](const auto& info) { return info.param; });

TEST(SlowFashionTest, FiveEpochsOfTheMlpReachItsAccuracy) {
  EXPECT_GE(fashion_accuracy("mlp", {}), 0.86);
}

TEST(SlowFashionTest, ThreeEpochsOfTheCnnReachItsAccuracy) {
  EXPECT_GE(fashion_accuracy("cnn", {{"epochs", 3}}), 0.875);
}

}  // namespace
}  // namespace sluice
