// Folding into weights, fusing convolutions, and layouts.
#include <gmock/gmock.h>

#include "passes/after.h"
#include "sluice/inspect.h"
#include "sluice/nn.h"
#include "sluice/ops.h"
#include "sluice/stream.h"
#include "support/resume.h"

namespace sluice::passes {
namespace {

using testing::HasSubstr;
using testing::Not;

class Convolutions : public testing::Test {
 protected:
  Var fixed(const Shape& shape) { return b.constant(random_eighths(random_, shape)); }
  Var images(const Shape& shape = {-1, 4, 6, 6}) { return floats(b, "x", shape); }

  static Var conv(const Var& x, const Var& w, Origin origin = {}) {
    return apply("conv", {x, w}, {{"pads", Shape{1, 1, 1, 1}}}, origin);
  }
  Var conv(const Var& x, Origin origin = {}) {
    return conv(x, fixed({4, x.type().shape()[1], 3, 3}), origin);
  }
  Var norm(const Var& x) {
    const Shape each{x.type().shape()[1]};
    return apply("batch_normalization",
                 {x, fixed(each), fixed(each), fixed(each), abs(fixed(each)) + 1});
  }
  static Var pool(const Var& x, Origin origin = {}) {
    return apply("max_pool", {x}, {{"kernel_shape", Shape{2, 2}}, {"strides", Shape{2, 2}}},
                 origin);
  }

  // The calls of the plan, once it is known to give what the program does.
  std::string calls_for(const Var& y) {
    b.result("y", y);
    EXPECT_TRUE(runs_alike(b.build()));
    return optimized_calls(b.build());
  }

  Builder b;

 private:
  std::mt19937 random_{1};
};

TEST_F(Convolutions, TakeInANormArithmeticOnChannelsAndAnActivation) {
  const Var scaled = norm(conv(images())) * fixed({4, 1, 1});
  EXPECT_EQ(calls_for(relu((scaled - 1) / 2)), "conv+batch_normalization+mul+sub+div+relu");
}

TEST_F(Convolutions, ThatAreTransposedInGroupsTakeInANormToo) {
  const Var x = images();
  EXPECT_EQ(calls_for(norm(apply("conv_transpose", {x, fixed({4, 3, 2, 2})}, {{"group", 2}}))),
            "conv_transpose+batch_normalization");
}

TEST_F(Convolutions, LeaveANormWhoseOperandIsReadElsewhere) {
  const Var y = conv(images());
  b.result("before", y);
  EXPECT_EQ(calls_for(norm(y)), "conv batch_normalization");
}

TEST_F(Convolutions, FoldWeightsThatAreVariablesOnlyOnceForALoop) {
  const Var x = images(), w = floats(b, "w", {4, 4, 3, 3});
  b.result("outside", norm(conv(x, w)));
  Var y = b.var(x);
  b.repeat(3, [&] { y = tanh(norm(conv(y, w))); });
  const std::string calls = calls_for(y);
  EXPECT_TRUE(calls.starts_with("conv batch_normalization ")) << calls;
  EXPECT_THAT(calls, HasSubstr("conv+batch_normalization"));
  EXPECT_THAT(optimized(b.build()),
              testing::ContainsRegex(R"(once [^;]*w \* [^;]*; [^;]*packable)"));
}

TEST_F(Convolutions, TakeInAResidualAdditionAndKeepTheChannelsLastThroughIt) {
  const Var first = relu(conv(images()));
  const Var sum = relu(conv(relu(conv(first))) + first);
  EXPECT_EQ(calls_for(conv(sum)), "conv+relu conv+relu conv+add+relu conv");
  EXPECT_THAT(optimized(b.build()),
              testing::ContainsRegex(R"(conv_add\([^;]*layout: "NHWC", pads)"));
}

TEST_F(Convolutions, KeepTheChannelsLastThroughConcatenationsAndGates) {
  const Var y = conv(images());
  const Var gated = y * sigmoid(reduce_mean(y, {{2, 3}, true}));
  EXPECT_THAT(calls_for(conv(concat({gated, conv(y)}, 1))), Not(HasSubstr("transpose")));
  EXPECT_THAT(optimized(b.build()), HasSubstr("axis: 3"));
}

TEST_F(Convolutions, LeaveAnAddendThatTurnsOutToBroadcastToTheOpsAsWritten) {
  const Var x = images();
  b.result("y", conv(conv(conv(x)) + floats(b, "other", {-1, 4, 6, 6})));
  const Program program = b.build();
  ASSERT_THAT(optimized_calls(program), HasSubstr("conv+add"));
  for (const auto& [rows, fails] : {std::pair{3, false}, {1, false}, {2, true}}) {
    Feeds feeds = random_feeds(program);
    feeds["other"] = random_feeds(program, 1, rows)["other"];
    EXPECT_EQ(ending_of(program, feeds, true).failure.empty(), !fails);
    EXPECT_TRUE(runs_alike(program, feeds));
  }
}

TEST_F(Convolutions, ThatArePooledFailAtThePoolsLine) {
  const Var y = conv(images({-1, 4, -1, -1}));
  b.result("y", pool(y, {"net.cc", 12}));
  const Program program = b.build();
  ASSERT_EQ(optimized_calls(program), "conv+max_pool");
  const Feeds tiny = random_feeds(program, 0, 1);
  EXPECT_THAT(ending_of(program, tiny, true).failure, HasSubstr("net.cc:12"));
  EXPECT_TRUE(runs_alike(program, tiny));
}

TEST_F(Convolutions, WhoseSizesTurnOutNotToFitFailOnlyWhenTheyRun) {
  const Var channels = b.constant(3), runs = b.param("runs", false);
  const Var x = reshape(images({1, 3, 4, 4}), {1, channels, 4, 4});
  b.result("y", x);
  b.if_else(runs, [&] { b.result("y", conv(pool(relu(conv(x, fixed({4, 4, 3, 3})))))); });
  const Program program = b.build();
  Feeds feeds = random_feeds(program);
  for (const bool is_run : {false, true}) {
    feeds["runs"] = is_run;
    EXPECT_EQ(ending_of(program, feeds, true).failure.empty(), !is_run);
    EXPECT_TRUE(runs_alike(program, feeds));
  }
}

TEST_F(Convolutions, ThatArePooledPassNoGradientThroughANan) {
  const Var x = b.param("x", Tensor({1, 1, 2, 2}, {NAN, 1.0F, 2.0F, 3.0F}));
  const Var y = apply("conv", {x, b.constant(Tensor({1, 1, 1, 1}, {1.0F}))});
  EXPECT_THAT(calls_for(gradients(reduce_sum(pool(relu(y))), {x})[0]), HasSubstr("max_pool_grad+"));
}

TEST_F(Convolutions, NameAllTheirLinesInStatsAndInThePlan) {
  b.result("y", relu(conv(images(), Origin("net.cc", 3)), {"net.cc", 4}));
  const Program program = b.build();
  const Stats stats = Executor().start(program, random_feeds(program), {.stats = true}).stats();
  ASSERT_EQ(stats.kernels.size(), 1);
  EXPECT_EQ(stats.kernels[0].name, "conv+relu");
  EXPECT_EQ(stats.kernels[0].where, "net.cc:3, net.cc:4");
  EXPECT_THAT(to_optimized_pseudocode(program), HasSubstr("// conv+relu at net.cc:3, net.cc:4"));
}

TEST_F(Convolutions, ThatArePooledInTrainingFuseTheirBackwardOpsToo) {
  const Var x = images(), w = floats(b, "w", {4, 4, 3, 3});
  const Var loss = reduce_sum(pool(relu(conv(x, w))));
  b.print("a hazard between the passes");
  const std::string calls = calls_for(gradients(loss, {w})[0]);
  EXPECT_THAT(calls, HasSubstr("conv+relu+max_pool"));
  EXPECT_THAT(calls, HasSubstr("max_pool_grad+relu_grad+conv_grad"));
}

TEST_F(Convolutions, KeepTheirWholeResultIfASafePointLiesBeforeTheBackwardPass) {
  const Var x = images(), w = floats(b, "w", {4, 4, 3, 3});
  const Var loss = reduce_sum(pool(relu(conv(x, w))));
  b.sleep(0);
  EXPECT_THAT(calls_for(gradients(loss, {w})[0]), HasSubstr("conv+relu max_pool"));
}

TEST_F(Convolutions, ThatArePooledSaveOnlyTheirCornersForABackwardPass) {
  const Var x = images(), w = floats(b, "w", {4, 4, 3, 3});
  const Var y = pool(relu(conv(x, w)));
  const Var at_once = gradients({y}, {y}, {w})[0];
  const Var again = pool(relu(conv(x, w)));
  const BackwardPass later({again}, {w});
  std::vector<std::string> saved;
  for (const Var& value : later.saved()) saved.push_back(to_string(value.type()));
  EXPECT_THAT(saved, testing::UnorderedElementsAre("FLOAT32[-1, 4, 6, 6]", "FLOAT32[4, 4, 3, 3]",
                                                   "UINT8[-1, 3, 3, 4]"));
  b.result("at_once", at_once);
  b.result("later", later(later.saved(), {again})[0]);
  const Program program = b.build();
  const Results results = ending_of(program, random_feeds(program), false).results;
  EXPECT_TRUE(is_near(results["later"].tensor(), results["at_once"].tensor()));
}

// The second of three images is too small to pool.
TEST_F(Convolutions, AreFusedWhereFailuresAreSurvivedToo) {
  const Var skipped = b.var(0), sum = b.var(0.0);
  const auto model = [&](Var turn) {
    const Var side = where(turn == 1, 1, 4);
    const Var x = b.var(fill(b, 0.5, {1, 4, side, side}));
    return reduce_sum(pool(relu(norm(conv(x))), {"net.cc", 12}));
  };
  rows({range(b, 0, 3)}).map(model, {.skipped = skipped}).for_each([&](Var y) {
    sum.assign(sum + y);
  });
  b.result("skipped", skipped);
  b.result("sum", sum);
  const Program program = b.build();
  EXPECT_THAT(optimized_calls(program), HasSubstr("conv+batch_normalization+relu+max_pool"));

  const auto warnings = [&](bool optimize) {
    testing::internal::CaptureStderr();
    EXPECT_EQ(Executor({.optimize = optimize}).run(program)["skipped"].item<int64_t>(), 1);
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_THAT(warnings(true), HasSubstr("net.cc:12"));
  EXPECT_EQ(warnings(true), warnings(false));

  const Ending whole = ending_of(program, {}, false);
  for (int64_t step = 0; !HasFailure(); ++step) {
    for (const bool saves_optimized : {false, true}) {
      Resumed resumed(program);
      if (!resumed.stop_after(step, 0, saves_optimized)) return;
      Executor executor({.workers = 1, .log_level = LogLevel::kOff, .optimize = !saves_optimized});
      resumed.finish(executor);
      EXPECT_TRUE(are_near(resumed.results, whole.results, 1e-4)) << "stopped at step " << step;
    }
  }
}

TEST(Layers, CalledOneByOneGetThePlanOfASequential) {
  const auto plan = [](bool one_by_one) {
    Builder b;
    const nn::Sequential model{nn::Conv2d(b, 3, 8, 3), nn::Relu(), nn::MaxPool2d(2),
                               nn::Conv2d(b, 8, 4, 3), nn::Relu(), nn::Flatten(),
                               nn::Linear(b, 36, 5),   nn::Relu()};
    std::vector<Var> steps{floats(b, "x", {-1, 3, 12, 12})};
    if (one_by_one) {
      for (const nn::Layer& layer : model.layers) steps.push_back(layer.module()(steps.back()));
    } else {
      steps.push_back(model(steps.back()));
    }
    b.results("gradient", gradients(reduce_sum(steps.back()), model.parameters()));
    EXPECT_THAT(b.build().serialize(),
                Not(testing::ContainsRegex(R"(conv_max_pool|NHWC|strings: "relu")")));
    return optimized(b.build());
  };
  EXPECT_EQ(plan(true), plan(false));
  EXPECT_THAT(plan(true), testing::AllOf(HasSubstr("conv_max_pool_grad"), HasSubstr("NHWC")));
}

}  // namespace
}  // namespace sluice::passes
