// Runs the C++ examples of docs/checkpoints.md.
#include "manual/example.h"

namespace sluice {
namespace {

TEST_F(Example, CheckpointResumesWithTheProgramThatItHolds) {
  Builder b;
  const Var in = b.param("in", Type::channel({DType::kInt64}));
  Var sum = b.var(0);
  b.for_each(in, [&](Var x) { sum += x; });
  b.result("sum", sum);
  Executor executor;
  {
    const Channel before({DType::kInt64});
    auto run = executor.start(b.build(), {{"in", before}}, {.checkpoint = {.folder = "saved"}});
    before.send({40});
    run.save_and_stop();
    ASSERT_TRUE(run.was_saved());
  }
  const Channel after({DType::kInt64}, 1);
  after.send({2});
  after.close();
  const Feeds feeds{{"in", after}};
#include "checkpoints/saved_program.inc"
  EXPECT_EQ(results["sum"].item<int64_t>(), 42);
}

}  // namespace
}  // namespace sluice
