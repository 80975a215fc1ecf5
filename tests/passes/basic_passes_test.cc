// Inlining, folding, simplifying, sharing, dead code and hoisting.
#include <gmock/gmock.h>

#include "passes/after.h"
#include "sluice/kernels.h"
#include "sluice/ops.h"
#include "support/programs.h"
#include "support/resume.h"

namespace sluice::passes {
namespace {

using testing::HasSubstr;
using testing::Not;
using text::let;

const std::string kVector = text::param("x", text::kFloats) + text::result("y", text::kFloats);
const std::string kNumber = text::param("x") + text::result("y");

std::string after_one(Pass pass, const std::string& main) {
  return after({pass}, text::program(main));
}

TEST(FoldConstants, ComputesWhatFollowsFromLiterals) {
  EXPECT_EQ(after_one(fold_constants,
                      kNumber + let("t", "add", {"2", "3"}) + let("y", "mul", {"x", "t"})),
            "y = x * 5");
}

TEST(FoldConstants, ComputesShapeArithmeticWhereTheSizesAreKnown) {
  const Program program = computing([](Builder& b) {
    const Var x = floats(b, "x", {-1, 3, 4});
    return reshape(x, {size(x, 0), size(x, 1) * gather(shape(x), 2)});
  });
  EXPECT_EQ(optimized(program), "size = size(x, axis: 0); y = reshape(x, size, 12, allowzero: 1)");
  EXPECT_TRUE(runs_alike(program));
}

TEST(FoldConstants, LeavesWhatFailsWhatIsLargeAndWhatDependsOnTheRun) {
  EXPECT_EQ(after_one(fold_constants, kNumber + let("y", "div", {"1", "0"})), "y = 1 / 0");
  EXPECT_EQ(after_one(fold_constants, kVector + let("y", "fill", {"1", "100000"})),
            "y = fill(1, 100000)");
  EXPECT_EQ(after_one(fold_constants, kNumber + let("y", "random_index", {"9"})),
            "y = random_index(9)");
}

TEST(FoldConstants, ReadsALargeConstantOnlyAFewTimes) {
  std::string main =
      text::op("constant", R"(out: "c" value { dtype: INT64 shape: 500000 ints: 1 })");
  for (int i = 0; i < 50; ++i) {
    main += let("t", "reduce_sum", {"c"}) + text::print({"t"}) + text::sleep("0");
  }
  const size_t left = compile(text::program(main), true).plan->kernel_calls.size();
  EXPECT_GT(left, 25);
  EXPECT_LT(left, 50);
}

TEST(Simplify, RemovesWhatGivesBackItsOperand) {
  const Program program = computing([](Builder& b) {
    const Var x = floats(b, "x", {2, 3, 4});
    return transpose(transpose(cast<float>(cast<double>(x * 1)), {1, 2, 0}), {2, 0, 1});
  });
  EXPECT_EQ(after({simplify}, program), "y = x");
}

TEST(Simplify, KeepsACastThatRoundsAndASumThatChangesMinusZero) {
  const Program program = computing(
      [](Builder& b) { return cast<float>(cast(floats(b, "x", {2}), DType::kFloat16)) + 0; });
  EXPECT_EQ(after({simplify}, program), after({}, program));
}

TEST(MatchShapes, RemovesASumOnlyWhereNoSizeCanHaveBeenBroadcast) {
  const auto gradient_plan = [](bool is_residual) {
    return after({match_shapes}, computing([&](Builder& b) {
                   const Var x = floats(b, "x", {-1, 4}), w = floats(b, "w", {4, 4});
                   const Var other = is_residual ? x : floats(b, "other", {-1, 4});
                   return gradients(reduce_sum(apply("linear", {x, w}) + other), {w})[0];
                 }));
  };
  EXPECT_THAT(gradient_plan(true), Not(HasSubstr("sum_like")));
  EXPECT_THAT(gradient_plan(false), HasSubstr("sum_like"));
}

TEST(MatchShapes, FollowsSizesThroughAReshapeAndASplit) {
  const auto gradient_plan = [](int first_axis) {
    return after({match_shapes}, computing([&](Builder& b) {
                   const Var x = floats(b, "x", {-1, -1, 4}), w = floats(b, "w", {-1});
                   const Var rows = size(x, first_axis), steps = size(x, 1 - first_axis);
                   const Var part = split(reshape(w, {rows, steps, 8}), {4, 4}, 2)[1];
                   return gradients(reduce_sum(part + x), {w})[0];
                 }));
  };
  EXPECT_THAT(gradient_plan(0), Not(HasSubstr("sum_like")));
  EXPECT_THAT(gradient_plan(1), HasSubstr("sum_like"));
}

TEST(Simplify, ReadsASizeWithoutTransposing) {
  const Program program =
      computing([](Builder& b) { return size(transpose(floats(b, "x", {-1, -1})), -1); });
  EXPECT_THAT(after({simplify}, program),
              testing::AllOf(HasSubstr("size(x, axis: 0)"), Not(HasSubstr("transpose"))));
}

TEST(CommonSubexpressions, AreSharedWithinASpanAlone) {
  const std::string first = kVector + let("a", "exp", {"x"});
  const std::string second = let("b", "exp", {"x"}) + let("y", "add", {"a", "b"});
  EXPECT_EQ(after_one(share_common_subexpressions, first + second), "a = exp(x); y = a + a");
  EXPECT_EQ(after_one(share_common_subexpressions, first + text::sleep("1") + second),
            "a = exp(x); sleep(1 ms); b = exp(x); y = a + b");
}

TEST(CommonSubexpressions, OutliveTheirVariable) {
  EXPECT_EQ(after_one(share_common_subexpressions,
                      kVector + let("a", "exp", {"x"}) + let("a", "neg", {"a"}) +
                          let("b", "exp", {"x"}) + let("y", "add", {"a", "b"})),
            "a = exp(x); %0 = a; a = -a; y = a + %0");
}

TEST(DeadCode, GoesUnlessItMayFailOrASnapshotHoldsIt) {
  const std::string used = let("y", "neg", {"x"});
  EXPECT_EQ(after_one(drop_dead_code,
                      kVector + let("a", "exp", {"x"}) + let("b", "add", {"a", "1"}) + used),
            "y = -x");
  EXPECT_EQ(after_one(drop_dead_code, kNumber + let("a", "div", {"1", "x"}) + used),
            "a = 1 / x; y = -x");
  EXPECT_EQ(after_one(drop_dead_code, kVector + let("a", "exp", {"x"}) + text::sleep("1") +
                                          let("b", "neg", {"a"}) + used),
            "a = exp(x); sleep(1 ms); y = -x");
}

TEST(Effects, AreNeitherDroppedSharedNorHoisted) {
  int calls = 0;
  Kernels kernels;
  kernels.add("count", [&](const Tensor& x) { return ++calls, x; });
  const std::string twice = let("a", "count", {"x"}) + let("b", "count", {"x"});
  Executor().run(text::program(text::param("x", text::kFloats) + text::repeat("3", twice))
                     .with_kernels(kernels),
                 {{"x", Tensor({1}, {1.0F})}});
  EXPECT_EQ(calls, 6);
}

TEST(ContainedFailures, OpsFuseUpToAWriteThatMayBeSeenAfterwardsAndNotAcrossIt) {
  const Program program =
      text::program(kVector + text::set("y", "x") +
                    text::contain(let("t", "exp", {"y"}) + let("y", "tanh", {"t"}) +
                                  let("u", "exp", {"y"}) + let("y", "add", {"u", "x"})));
  EXPECT_EQ(optimized(program),
            "y = x; ok, why = scope { y = elementwise(y); y = elementwise(y, x) }");
  EXPECT_TRUE(runs_alike(program));
}

TEST(Hoisting, ComputesOnceWhatALoopDoesNotChange) {
  const Program program =
      text::program(kVector + text::set("y", "x") +
                    text::repeat("5", let("e", "exp", {"x"}) + let("y", "add", {"y", "e"})));
  EXPECT_EQ(after({hoist_invariants}, program),
            "y = x; forget %0; for i = range 5 { once %0 { %1 = exp(x) }; y = y + %1 }");
  const Stats stats = Executor().start(program, random_feeds(program), {.stats = true}).stats();
  EXPECT_EQ(std::ranges::find(stats.kernels, "exp", &Stats::Kernel::name)->calls, 1);
}

TEST(Hoisting, ComputesAgainWhenAnOuterLoopChangesTheOperand) {
  const std::string inner =
      text::repeat("3", let("e", "tanh", {"x"}) + let("y", "add", {"y", "e"}));
  const Program program = text::program(kVector + text::set("y", "x") +
                                        text::repeat("3", inner + let("x", "add", {"x", "1"})));
  EXPECT_THAT(optimized(program), HasSubstr("once"));
  EXPECT_TRUE(runs_alike(program));
}

TEST(Hoisting, DoesNotFailALoopThatNeverReachesTheOp) {
  const Program program = text::program(
      kVector + text::param("turns") + text::set("y", "x") +
      text::repeat("turns", let("e", "gather", {"x", "99"}) + let("y", "add", {"y", "e"})));
  ASSERT_THAT(optimized(program), HasSubstr("once"));
  Feeds feeds = random_feeds(program);
  for (const int64_t turns : {0, 1}) {
    feeds["turns"] = turns;
    EXPECT_EQ(ending_of(program, feeds, true).failure.empty(), turns == 0);
    EXPECT_TRUE(runs_alike(program, feeds));
  }
}

TEST(Inlining, ReplacesACallUnlessItsBlockCanBeSavedIn) {
  const std::string main = kNumber + text::call("twice", {"x"}, {"y"});
  const std::string body = kNumber + let("y", "mul", {"x", "2"});
  EXPECT_EQ(optimized(text::program(main, text::block("twice", body))), "%0 = x * 2; y = %0");
  EXPECT_EQ(optimized(text::program(main, text::block("twice", body + text::sleep("1")))),
            "y = call twice(x)");
}

TEST(Inlining, KeepsTheChecksOfSizesAndTheLinesOfFailures) {
  const std::string pair = "dtype: FLOAT32 shape: 2";
  const Program program = text::program(
      kVector + text::param("at") + text::call("pick", {"x", "at"}, {"y"}),
      text::block("pick", text::param("p", pair) + text::param("at") + text::result("r", pair) +
                              let("r", "slice", {"p", "0", "at"})));
  ASSERT_THAT(optimized(program), Not(HasSubstr("call")));
  for (const auto& [size, at, fails] : {std::tuple{2, 2, false}, {3, 2, true}, {2, 1, true}}) {
    Feeds feeds = random_feeds(program, 0, size);
    feeds["at"] = int64_t{at};
    EXPECT_EQ(ending_of(program, feeds, true).failure.empty(), !fails);
    EXPECT_TRUE(runs_alike(program, feeds));
  }
}

TEST(Inlining, LeavesABlockThatAlwaysFailsOrThatSurvivesAFailure) {
  const std::string triple = text::result("y", "dtype: FLOAT32 shape: 3");
  const std::string main = kVector + text::call("f", {"x"}, {"y"});
  for (const std::string& body : {let("y", "slice", {"x", "0", "3"}, R"( ok: "ok")"),
                                  text::set("y", "x") + text::op("fail", "")}) {
    const std::string callee = text::block("f", text::param("x", text::kFloats) + triple + body);
    EXPECT_EQ(optimized(text::program(main, callee)), "y = call f(x)");
  }
}

TEST(Inlining, GrowsAProgramOnlySoFar) {
  std::string blocks = text::block("f0", kNumber + let("y", "mul", {"x", "x"}));
  for (int i = 1; i <= 40; ++i) {
    const std::string inner = "f" + std::to_string(i - 1);
    blocks += text::block("f" + std::to_string(i), kNumber + text::call(inner, {"x"}, {"x"}) +
                                                       text::call(inner, {"x"}, {"y"}));
  }
  const Program program = text::program(kNumber + text::call("f40", {"x"}, {"y"}), blocks);
  EXPECT_LT(compile(program, true).plan->code.size(), 20'000);
}

}  // namespace
}  // namespace sluice::passes
