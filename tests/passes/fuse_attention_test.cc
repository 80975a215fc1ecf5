#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "passes/after.h"
#include "sluice/autodiff.h"
#include "sluice/nn.h"
#include "sluice/ops.h"

namespace sluice::passes {
namespace {

using testing::HasSubstr;
using testing::Not;
using ScoreEdit = std::function<Var(const Var& scores)>;

Var is_earlier(Builder& b, int64_t queries, int64_t keys) {
  const Var rows = unsqueeze(range(b, keys - queries, keys), 1);
  return rows >= range(b, 0, keys);
}

Var attend(const Var& q, const Var& k, const Var& v, const ScoreEdit& edit) {
  const Var scores = edit(apply("matmul", {q, transpose(k, {0, 1, 3, 2})}));
  return apply("matmul", {softmax(scores), v});
}

void give_with_gradients(Builder& b, const Var& y, const std::vector<Var>& inputs) {
  b.result("y", y);
  int number = 0;
  for (const Var& slope : gradients(reduce_sum(sin(y)), inputs)) {
    b.result("slope" + std::to_string(number++), slope);
  }
}

testing::AssertionResult is_fused_and_right(const Program& program) {
  const std::string plan = optimized(program);
  if (plan.find("softmax(") != std::string::npos ||
      plan.find("matmul_grad(") != std::string::npos) {
    return testing::AssertionFailure() << "it is not fused: " << plan;
  }
  return runs_alike(program);
}

TEST(FuseAttentionTest, EachKindOfMaskAndScaleIsFusedWithItsGradients) {
  for (const auto& [queries, keys] : {std::pair{1, 19}, std::pair{37, 50}}) {
    const auto causal = [queries = queries, keys = keys](const Var& s) {
      return is_earlier(s.builder(), queries, keys);
    };
    const std::vector<ScoreEdit> edits{
        [](const Var& s) { return s; },
        [](const Var& s) { return 0.25 * s; },
        [&](const Var& s) {
          const Var mask = where(causal(s), 0.0, -INFINITY);
          return s / 3 + mask;
        },
        [&](const Var& s) {
          const Var keeps = causal(s);
          return where(keeps, s * 0.5, -INFINITY);
        },
        [&](const Var& s) { return where(!causal(s), -2.0, s); },
        [&, keys = keys](const Var& s) {
          const Var keeps = causal(s), bias = floats(s.builder(), "bias", {-1, 1, 1, keys});
          return where(keeps, bias + s, -INFINITY);
        },
    };
    for (size_t i = 0; i < edits.size(); ++i) {
      Builder b;
      const Var q = floats(b, "q", {-1, 2, queries, 5}), k = floats(b, "k", {-1, 2, keys, 5});
      const Var v = floats(b, "v", {-1, 2, keys, 3});
      give_with_gradients(b, attend(q, k, v, edits[i]), {q, k, v});
      EXPECT_TRUE(is_fused_and_right(b.build())) << "edit " << i << " of " << queries << " queries";
    }
  }
}

TEST(FuseAttentionTest, AGuardAgainstNanMakesAWhollyMaskedRowZero) {
  Builder b;
  const Var q = floats(b, "q", {2, 2, 20, 5}), k = floats(b, "k", {2, 2, 17, 5});
  const Var v = floats(b, "v", {2, 2, 17, 3}), mask = where(is_earlier(b, 20, 17), 0.0, -INFINITY);
  const Var p = softmax(matmul(q, transpose(k, {0, 1, 3, 2})) + mask);
  b.result("y", matmul(where(is_nan(p), 0.0, p), v));
  const Program program = b.build();
  EXPECT_TRUE(is_fused_and_right(program));
  EXPECT_EQ(
      ending_of(program, random_feeds(program), true).results["y"].tensor().values<float>()[0], 0);
}

TEST(FuseAttentionTest, HeadsAreSplitAndJoinedWithoutTransposing) {
  Builder b;
  const Var x = floats(b, "x", {-1, 200, 2, 4}), y = floats(b, "memory", {-1, 20, 2, 4});
  const Var z = floats(b, "values", {-1, 20, 2, 16});
  const auto heads = [](const Var& part) { return transpose(part, {0, 2, 1, 3}); };
  give_with_gradients(
      b, heads(attend(heads(x), heads(y), heads(z), [](const Var& s) { return s; })), {x, y, z});
  const Program program = b.build();
  EXPECT_THAT(optimized(program), Not(HasSubstr("transpose(")));
  EXPECT_TRUE(is_fused_and_right(program));
}

TEST(FuseAttentionTest, HeadsMayShareKeysAndValuesAndAnyGradientMayBeUnwanted) {
  for (int wanted = 1; wanted < 8; ++wanted) {
    Builder b;
    const std::vector<Var> all{floats(b, "q", {2, 3, 14, 4}), floats(b, "k", {2, 1, 9, 4}),
                               floats(b, "v", {1, 3, 9, 2})};
    std::vector<Var> inputs;
    for (int i = 0; i < 3; ++i) {
      if ((wanted >> i & 1) != 0) inputs.push_back(all[i]);
    }
    give_with_gradients(b, attend(all[0], all[1], all[2], [](const Var& s) { return s / 2; }),
                        inputs);
    EXPECT_TRUE(is_fused_and_right(b.build())) << wanted;
  }
}

TEST(FuseAttentionTest, ShapesThatItDoesNotExpectRunAsWritten) {
  Builder b;
  const Var q = floats(b, "q", {1, 2, 4, 5}), k = floats(b, "k", {-1, 2, 6, 5});
  const Var v = floats(b, "v", {1, 2, 6, 3}), mask = floats(b, "mask", {4, 1});
  give_with_gradients(b, attend(q, k, v, [&](const Var& s) { return s + mask; }), {q, k, v});
  const Program program = b.build();
  EXPECT_TRUE(is_fused_and_right(program));
  EXPECT_TRUE(runs_alike(program, random_feeds(program, 0, 0)));
}

TEST(FuseAttentionTest, ProbabilitiesThatAreNeededKeepItApartButForTheSoftmaxsGradient) {
  Builder b;
  const Var q = floats(b, "q", {-1, 4, 5}), k = floats(b, "k", {-1, 5, 6});
  const Var probabilities = softmax(apply("matmul", {q, k}));
  b.result("probabilities", probabilities);
  give_with_gradients(b, apply("matmul", {probabilities, floats(b, "v", {-1, 6, 2})}), {q, k});
  const Program program = b.build();
  EXPECT_THAT(optimized(program),
              testing::AllOf(HasSubstr("softmax_gradient("), Not(HasSubstr("attention("))));
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseAttentionTest, ABiasThatIsLearnedGetsItsGradient) {
  Builder b;
  const Var q = floats(b, "q", {2, 2, 4, 5}), bias = floats(b, "bias", {2, 4, 4});
  give_with_gradients(b, attend(q, q, q, [&](const Var& s) { return s + bias; }), {q, bias});
  EXPECT_TRUE(runs_alike(b.build()));
}

TEST(FuseAttentionTest, FailuresKeepTheirOrder) {
  const Program program = computing([](Builder& b) {
    const Var q = floats(b, "q", {2, 4, 5});
    const Var scores = apply("matmul", {q, floats(b, "k", {2, -1, 4})});
    const Var mask = reshape(floats(b, "mask", {-1}), {4, 4});
    return apply("matmul", {softmax(scores + mask), q});
  });
  EXPECT_THAT(optimized(program), HasSubstr("attention("));
  for (const auto& [size, cause] : {std::pair{3, "inner sizes"}, std::pair{5, "reshape"}}) {
    const Feeds feeds = random_feeds(program, 0, size);
    EXPECT_THAT(ending_of(program, feeds, true).failure, HasSubstr(cause));
    EXPECT_TRUE(runs_alike(program, feeds));
  }
}

}  // namespace
}  // namespace sluice::passes
