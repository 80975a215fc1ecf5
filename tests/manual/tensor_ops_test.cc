// Runs the C++ examples of docs/tensor-ops.md.
#include "manual/example.h"

namespace sluice {
namespace {

TEST_F(Example, TensorOpsBroadcastAndTakeAttributes) {
  Builder b;
#include "tensor-ops/center.inc"
  b.result("centered", centered);
  b.result("sums", sums);
  const Results results = Executor().run(b.build());
  EXPECT_THAT(results["centered"].tensor().values<float>(), testing::ElementsAre(-1, 1, -5, 5));
  EXPECT_THAT(results["sums"].tensor().values<float>(), testing::ElementsAre(4, 3, 30, 20));
}

TEST_F(Example, TensorOpsDrawTheSameNumbersForTheSameKeys) {
  Builder b;
  const Var epoch = b.param("epoch", 3);
  b.repeat(2, [&] {
    Var bits = b.var(0);
    b.repeat(32, [&](Var sample) {
#include "tensor-ops/keys.inc"
      bits = bits * 2 + cast<int64_t>(flip);
    });
    b.print("flips", {bits});
  });
  std::vector<std::string> lines;
  const RunOptions options{.on_print = [&](std::string_view line) { lines.emplace_back(line); }};
  Executor executor;
  executor.run(b.build(), {}, options);
  executor.run(b.build(), {{"epoch", 4}}, options);
  ASSERT_EQ(lines.size(), 4U);
  EXPECT_EQ(lines[0], lines[1]);
  EXPECT_NE(lines[0], lines[2]);
}

}  // namespace
}  // namespace sluice
