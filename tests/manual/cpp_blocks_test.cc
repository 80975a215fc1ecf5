// Runs the C++ examples of docs/cpp-blocks.md.
#include "manual/example.h"

namespace sluice {
namespace {

TEST_F(Example, CppBlockKeepsAMovingAverage) {
#include "cpp-blocks/smooth.inc"
  b.go([&] {
    b.repeat(3, [&] { b.send(samples, {8.0}); });
    b.close(samples);
  });
  Var sum = b.var(0.0);
  b.for_each(averages, [&](Var average) { sum += average; });
  b.result("sum", sum);
  EXPECT_EQ(Executor().run(b.build())["sum"].item<float>(), 4 + 6 + 7);
}

TEST_F(Example, CppBlockSelectsUntilItIsToldToStop) {
  Kernels kernels;
#include "cpp-blocks/select.inc"
  Builder b(kernels);
  const Var stop = b.channel({DType::kBool}), frames = b.channel({DType::kInt64});
  const Var last = b.channel({DType::kInt64}, 1);
  b.go([&] {
    b.repeat(2, [&] { b.recv(frames); });
    b.send(last, {b.recv(frames)});
    b.close(stop);
  });
  b.result("dropped", b.call("camera", {stop, frames})[0]);
  b.result("third", b.recv(last));
  const Results results = Executor().run(b.build());
  // On a busy machine, any number of frames may be dropped.
  const auto third = results["third"].item<int64_t>();
  EXPECT_GE(third, 2);
  EXPECT_LE(third, 2 + results["dropped"].item<int64_t>());
}

TEST_F(Example, CppBlockThatIsRestartableResumesItsCount) {
  Kernels kernels;
#include "cpp-blocks/restartable.inc"
  Builder b(kernels);
  b.call("count", {b.param("out", Type::channel({DType::kInt64})), 0, 3});
  const Program program = b.build();
  Executor executor;
  const RunOptions options{.checkpoint = {.folder = "saved", .resume = true}};
  for (int64_t expected = 0; expected < 2; ++expected) {
    const Channel out({DType::kInt64});
    auto run = executor.start(program, {{"out", out}}, options);
    EXPECT_EQ(out.recv().values.at(0).item<int64_t>(), expected);
    run.save_and_stop();
    ASSERT_TRUE(run.was_saved());
  }
}

}  // namespace
}  // namespace sluice
