#include <gmock/gmock.h>

#include "language/running.h"
#include "sluice/inspect.h"

namespace sluice::language {
namespace {

TEST(SourceGradients, FollowExpressionsAndCalls) {
  EXPECT_EQ(run_main(R"(w = [1.0, 2]; b = 3.0
                        dw, db = gradients(reduce_sum(square(w) * b), w, b)
                        print(dw, db))",
                     "func square(x FLOAT32[-1]) FLOAT32[-1] { return times(x, x) }\n"
                     "func times(a, b FLOAT32[-1]) FLOAT32[-1] { return a * b }"),
            "[6, 12] 5");
}

TEST(SourceGradients, UseEachValueAsItWasInTheForwardPass) {
  EXPECT_EQ(run_main(R"(c = make(channel<FLOAT32>, 1); w = 2.0; x = 3.0
                        h = w * x; c <- x; x = 100.0; h = h * h
                        print(gradients(h, w)))"),
            "36");
}

TEST(SourceGradients, ReachAnInputThatWasItselfComputed) {
  EXPECT_EQ(run_main("w = 2.0; h = w * w; y = h * h + stop_gradient(h); print(gradients(y, h))"),
            "8");
  EXPECT_EQ(run_main(R"(w = 2.0; h = w * w; y = h * 3; dh, dw = gradients(y, h, w)
                        print(dh, dw))"),
            "3 12");
}

TEST(SourceGradients, EarlierStepsOfTrainingAreConstants) {
  std::string steps = "a, b = 1.0, 2.0\n";
  for (int i = 0; i < 8; ++i) steps += "da, db = gradients(a * b, a, b); a += da; b -= db\n";
  EXPECT_EQ(run_main(steps + "print(a, b)"), "16 32");
}

TEST(SourceGradients, CanBeTakenInLoopsBranchesCasesAndGoBodies) {
  EXPECT_EQ(run_main(R"(c = make(channel<FLOAT32>)
                        go {
                          w = 4.0
                          for range 2 {
                            y = w * w
                            select { default: if true { w -= 0.25 * gradients(y, w) } }
                          }
                          c <- w
                        }
                        print(<-c))"),
            "1");
}

TEST(SourceGradients, OfGradientsWork) {
  EXPECT_EQ(run_main("x = 2.0; g = gradients(x * x * x, x); print(g, gradients(g, x))"), "12 12");
}

TEST(SourceGradients, PassLoopsAndBranchesWithoutRepeatingTheirEffects) {
  EXPECT_EQ(run_main(R"(w = 2.0; y = 1.0
                        for i = range 9 {
                          if i == 1 { continue }
                          if y > 7 { break }
                          y *= w; print(y)
                        }
                        if y > 0 { z = 3 * y } else { z = w }
                        g = gradients(z, w)
                        print(g, gradients(g, w)))"),
            "2; 4; 8; 36 36");
}

TEST(SourceGradients, PassListsAndFuncsThatReturnEarly) {
  EXPECT_EQ(run_main(R"(w = [1.0, 2]; powers = make(list<FLOAT32[-1]>)
                        for n = range 3 { powers = append(powers, power(w, n)) }
                        total = 0.0
                        for _, p = range powers { total += reduce_sum(p) }
                        print(gradients(total, w)))",
                     R"(func power(x FLOAT32[-1], n INT64) FLOAT32[-1] {
                          y = x
                          for i = range 100 { if i == n { return y }; y *= x }
                          return y
                        })"),
            "[6, 17]");
}

TEST(SourceGradients, PassAnInnerLoopOnEachStepOfTraining) {
  EXPECT_EQ(run_main(R"(w = 2.0; y = 0.0
                        for n = range 3 {
                          y = 1.0
                          for range n { t = y * w; y = t }
                          if n == 9 { break }
                          print(gradients(y, w))
                        })"),
            "0; 1; 4");
}

TEST(SourceGradients, DoNotComputeTheForwardPassTwice) {
  const std::string plan = to_optimized_pseudocode(from_source(R"(
      func main(x FLOAT32[-1, 8], w FLOAT32[8, 8]) (loss FLOAT32, dw FLOAT32[8, 8]) {
        loss = reduce_sum(softmax(softmax(x @ w)) * x)
        dw = gradients(loss, w)
      })"));
  EXPECT_EQ(plan.find("= matmul("), plan.rfind("= matmul(")) << plan;
  EXPECT_NE(plan.find("= matmul("), std::string::npos) << plan;
}

TEST(SourceGradients, WhatCannotBePassedIsRefusedAtItsLine) {
  const std::string through_loop =
      run_main("w = 2.0; y = 1.0\nfor range 2 { y *= w; w = y }\nprint(gradients(y, w))");
  EXPECT_TRUE(says(through_loop, "t.sl:4:7: error"));
  EXPECT_TRUE(says(through_loop, "cannot pass a loop"));
  EXPECT_TRUE(says(through_loop, "t.sl:3:1: note"));
  EXPECT_TRUE(says(run_main("w = 2.0; print(gradients(noisy(w), w))",
                            "func noisy(x FLOAT32) FLOAT32 { print(x); return x }"),
                   "does more than compute"));
  EXPECT_TRUE(says(run_main("w = [2.0]; print(gradients(w, w))"), "must be a float scalar"));
  EXPECT_TRUE(says(run_main("w = 2.0; n = 1; print(gradients(w, n))"), "only a float tensor"));
  EXPECT_TRUE(
      says(run_main("w = [2.0]\ny = clip_by_norm(1, w)\nprint(gradients(y[0], w))"), "t.sl:3:"));
}

TEST(SourceGradients, APathThatWouldBeCutIsRefusedRatherThanLeftOut) {
  for (const auto& [body, cause] : std::vector<std::pair<std::string, std::string>>{
           {"p = w * w; if p > 99 { w = 1 }; g = gradients(p + w, w)", "an earlier value of \"w\""},
           {"m = make(map<INT64, FLOAT32>); m[0] = w * w; g = gradients(m[0] + w, w)",
            "more than compute"},
           {"c = make(channel<FLOAT32>, 1); c <- w * w; g = gradients(<-c + w, w)",
            "more than compute"},
           {"y = w * w; for range 2 { w -= gradients(y, w); y = w * w }",
            "not computed from \"w\""},
           {"y = w * w; for _, v = range [w] { g = gradients(y, v) }", "not computed from \"v\""},
           {"c = make(channel<FLOAT32>, 1); y = w; for range 2 { c <- y * w; y = <-c }\n"
            "g = gradients(y, w)",
            "more than compute"}}) {
    EXPECT_THAT(run_main("w = 3.0; " + body), testing::ContainsRegex(cause));
  }
  EXPECT_EQ(run_main("w = 3.0; p = stop_gradient(w * w); w += 1; print(gradients(p * w, w))"), "9");
}

TEST(SourceGradients, ALoopThatDoesNotDependOnTheInputsIsNoObstacle) {
  EXPECT_EQ(
      run_main("w = 2.0; k = 1.0; for range 2 { k *= 3; print(w) }; print(gradients(w * k, w))"),
      "2; 2; 9");
}

}  // namespace
}  // namespace sluice::language
