// Runs the C++ examples of docs/pipelines.md.
#include "manual/example.h"
#include "support/images.h"

namespace sluice {
namespace {

// Runs the program, and keeps what it prints.
struct PipelineRun {
  explicit PipelineRun(const Builder& b) {
    results = Executor({.log_level = LogLevel::kError})
                  .run(b.build(), {},
                       {.on_print = [&](std::string_view line) { lines.emplace_back(line); }});
  }

  std::vector<std::string> lines;
  Results results;
};

TEST_F(Example, PipelineTrainsAModel) {
  Builder b;
  const Var images = b.constant(Tensor({2, 2}, std::vector<uint8_t>{255, 0, 0, 255}));
  const Var labels = b.constant(Tensor({2}, std::vector<int64_t>{1, 0}));
  const nn::Mlp model(b, {2, 2});
  const optim::Adam adam(model, {.rate = 0.2});
  const int epochs = 20;
#include "pipelines/train.inc"
  b.result("classes", arg_max(model(cast<float>(images) / 255)));
  EXPECT_EQ(to_string(PipelineRun(b).results["classes"]), "[1, 0]");
}

TEST_F(Example, PipelineMapsEachRowOfABatch) {
  Builder b;
  const Var images = b.constant(Tensor({2, 2}, std::vector<int64_t>{1, 2, 3, 4}));
  const Var labels = b.constant(Tensor({2}, std::vector<int64_t>{1, 10}));
  const auto augment = [](Var row) { return reduce_sum(row); };
#include "pipelines/map_rows.inc"
  b.for_each(augmented, [&](Var x, Var y) { b.print("dot", {reduce_sum(x * y)}); });
  EXPECT_THAT(PipelineRun(b).lines, testing::ElementsAre("dot 73"));
}

TEST_F(Example, PipelineBroadcastGivesEveryItemToBothLoops) {
  Builder b;
#include "pipelines/broadcast.inc"
  b.result("total", total);
  const PipelineRun run(b);
  EXPECT_EQ(run.results["total"].item<int64_t>(), 328350);
  EXPECT_EQ(run.lines.size(), 100U);
}

TEST_F(Example, PipelineSplitKeepsEachRowInOnePart) {
  Builder b;
  const Var labels = apply("range", {b.constant(0), 30, 1});
  const Var images = cast<float>(labels);
  const int epochs = 2;
  const auto train_step = [&](Var /*x*/, Var y) { b.print("rows", {sort(y)}); };
  const auto validation_step = train_step;
#include "pipelines/split.inc"
  const std::vector<std::string> lines = PipelineRun(b).lines;
  ASSERT_EQ(lines.size(), 4U);
  EXPECT_EQ(lines[0], lines[2]);
  EXPECT_EQ(lines[1], lines[3]);
  EXPECT_GT(lines[0].size(), lines[1].size());
}

TEST_F(Example, PipelineSkipsAndCountsADamagedImage) {
  scratch.write("a.jpg", "not an image");
  scratch.write("b.jpg", jpeg_bytes(5, 8, {1, 2, 3}));
  Builder b;
  const Stream paths = rows({list_folder(b.constant("."))});
#include "pipelines/skip.inc"
  const PipelineRun run(b);
  EXPECT_EQ(run.results["damaged"].item<int64_t>(), 1);
  EXPECT_THAT(run.lines, testing::ElementsAre("height 5"));
}

TEST_F(Example, PipelineBatcherAnswersEveryClient) {
  Builder b;
  const Var observation = b.constant(Tensor({4}, {3.0F, 2.0F, 0.0F, 1.0F}));
  const auto policy = [](Var x) { return -x; };
#include "pipelines/serve.inc"
  EXPECT_EQ(PipelineRun(b).lines, std::vector<std::string>(64, "action 2"));
}

}  // namespace
}  // namespace sluice
