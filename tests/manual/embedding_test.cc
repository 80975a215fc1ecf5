// Runs the C++ examples of docs/embedding.md.
#include "manual/example.h"

namespace sluice {
namespace {

TEST_F(Example, EmbeddingCallsFunctionsAsKernels) {
#include "embedding/kernels.inc"
  b.result("y", y);
  b.result("slope", gradients(y, {x})[0]);
  b.result("text", apply("shout", {b.constant("hey")}));
  const Results results = Executor().run(b.build());
  EXPECT_EQ(results["y"].item<float>(), 9);
  EXPECT_EQ(results["slope"].item<float>(), 6);
  EXPECT_EQ(results["text"].item<std::string>(), "hey!");
}

TEST_F(Example, EmbeddingDescriptorHasAnAttributeAndAGradient) {
  Kernels kernels;
#include "embedding/descriptor.inc"
  b.result("y", y);
  b.result("slope", gradients(y, {x})[0]);
  const Results results = Executor().run(b.build());
  EXPECT_EQ(results["y"].item<float>(), 1.5);
  EXPECT_EQ(results["slope"].item<float>(), 0.5);
}

TEST_F(Example, EmbeddingResourceLastsBetweenCalls) {
  Kernels kernels;
#include "embedding/resource.inc"
  std::vector<std::string> lines;
  Executor().run(b.build(), {},
                 {.on_print = [&](std::string_view line) { lines.emplace_back(line); }});
  EXPECT_THAT(lines, testing::ElementsAre("sum 5", "sum 10", "sum 15"));
}

TEST_F(Example, EmbeddingStartsARunAndWaitsForIt) {
  using sluice::Run;  // testing::Test has a member of that name.
  Builder b;
  b.result("answer", b.constant(42));
  const Program program = b.build();
#include "embedding/start.inc"
  EXPECT_EQ(results["answer"].item<int64_t>(), 42);
}

}  // namespace
}  // namespace sluice
