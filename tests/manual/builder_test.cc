// Runs the C++ examples of docs/builder.md.
#include "manual/example.h"

namespace sluice {
namespace {

TEST_F(Example, BuilderSumsTheSquaresThatABlockSends) {
#include "builder/squares.inc"
  EXPECT_EQ(results["sum"].item<int64_t>(), 328350);
}

TEST_F(Example, BuilderSelectServesBothChannelsUntilTheTimeout) {
  Builder b;
  const Var out = b.channel({DType::kInt64}, 200), in = b.channel({DType::kInt64}, 1);
  b.send(in, {7});
#include "builder/select.inc"
  b.result("sent", b.channel_length(out));
  std::string printed;
  const Results results =
      Executor().run(b.build(), {}, {.on_print = [&](std::string_view line) { printed += line; }});
  EXPECT_EQ(results["sent"].item<int64_t>(), 100);
  EXPECT_EQ(printed, "got 7");
}

TEST_F(Example, BuilderAssignsToANewVariableInALoop) {
  Builder b;
  const Var x = b.param("x", 1);
  const auto layer = [](Var value) { return value * 2; };
#include "builder/assign.inc"
  b.result("sum", h + x);
  EXPECT_EQ(Executor().run(b.build())["sum"].item<int64_t>(), 9);
}

TEST_F(Example, BuilderRefusesAWriteThatWouldBeLost) {
  const auto build = [] {
    Builder b;
#include "builder/lost_write.inc"
    b.build();
  };
  EXPECT_THAT(build, testing::ThrowsMessage<InvalidProgram>(testing::AllOf(
                         testing::HasSubstr("error: this write to \"weights\" would be lost"),
                         testing::HasSubstr("note: the old value is read here afterwards"))));
}

TEST_F(Example, BuilderCallsANamedBlock) {
  Builder b;
  const Var x = b.param("x", 1.5);
#include "builder/block.inc"
  b.result("doubled", doubled);
  EXPECT_EQ(Executor().run(b.build())["doubled"].item<float>(), 3);
}

TEST_F(Example, BuilderCallsAnIncludedProgramWithItsDefaults) {
  Builder model;
  const Var gain = model.param("gain", 10.0);
  model.result("scores", gain * model.param("image", DType::kFloat32));
  model.build().save("model.pb");

  Builder b;
  const Var x = b.param("x", 1.5);
#include "builder/include.inc"
  b.result("scores", scores);
  EXPECT_EQ(Executor().run(b.build())["scores"].item<float>(), 15);
}

}  // namespace
}  // namespace sluice
