// The examples of docs/fluid.md.
#include "manual/example.h"
#include "manual/toy_problem.h"
#include "support/fluid_writer.h"

namespace sluice {
namespace {

TEST_F(Example, FluidModelIsAStageOfAPipeline) {
  fluid_file::Writer writer;
  writer.feed("x", {DType::kFloat32, {-1, 4}})
      .declare("y", fluid_file::element_of(DType::kFloat32), {-1, 4})
      .op("softmax", {{"X", "x"}}, {{"Out", "y"}})
      .fetch("y");
  scratch.write("model/__model__", writer.program());
  Builder b;
  const Var inputs = random_normal(b, {20, 4});
#include "fluid/stage.inc"
  Var total = b.var(0.0);
  b.for_each(scores, [&](Var batch) { total += reduce_sum(batch); });
  EXPECT_NEAR(final_scalar(total), 20, 1e-4);
}

}  // namespace
}  // namespace sluice
