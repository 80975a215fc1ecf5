#include <gmock/gmock.h>

#include "passes/after.h"
#include "sluice/ops.h"

namespace sluice::passes {
namespace {

using testing::HasSubstr;
using testing::Not;

// A look-up and a linear layer, with a safe point between them and their gradients.
Program embedding_then_linear(int64_t width, bool gives_rows_gradient = false) {
  Builder b;
  const Var table = floats(b, "table", {80, width}), w = floats(b, "w", {width, width});
  const Var bias = floats(b, "bias", {width});
  const Var rows = gather(table, b.param("ids", {DType::kInt64, {-1, 2}}));
  const Var y = apply("linear", {rows, w, bias});
  b.sleep(0);
  b.result("y", y);
  std::vector<Var> inputs{table, w, bias};
  if (gives_rows_gradient) inputs.push_back(rows);
  b.results("d", gradients(reduce_sum(sin(y)), inputs));
  return b.build();
}

Feeds with_ids(const Program& program, int64_t pairs, int64_t distinct) {
  std::vector<int64_t> ids(2 * pairs);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<int64_t>(i) * 7 % distinct - 1;
  Feeds feeds = random_feeds(program);
  feeds["ids"] = Tensor({pairs, 2}, ids);
  return feeds;
}

TEST(BatchProductsTest, RowsThatRepeatAreMultipliedOnceInBothPasses) {
  const Program program = embedding_then_linear(64);
  const std::string ops = after({batch_products}, program);
  EXPECT_THAT(ops, HasSubstr("repeat_rows("));
  EXPECT_THAT(ops, HasSubstr("sum_rows("));
  for (const int64_t distinct : {1, 5, 80}) {
    for (const int64_t pairs : {0, 1, 12}) {
      EXPECT_TRUE(runs_alike(program, with_ids(program, pairs, distinct)))
          << distinct << " " << pairs;
    }
  }
  EXPECT_TRUE(runs_alike(program, with_ids(program, 12, 1000)));
}

TEST(BatchProductsTest, EachRowKeepsItsOwnGradientIfThatIsAskedFor) {
  const Program program = embedding_then_linear(64, true);
  EXPECT_THAT(after({batch_products}, program), Not(HasSubstr("sum_rows(")));
  EXPECT_TRUE(runs_alike(program, with_ids(program, 12, 5)));
}

TEST(BatchProductsTest, AGradientOfAnotherShapeFailsAsWritten) {
  Builder b;
  const Var table = floats(b, "table", {80, 64}), w = floats(b, "w", {64, 64});
  const Var y = apply("linear", {gather(table, b.param("ids", {DType::kInt64, {-1, 2}})), w});
  b.results("d", gradients({y}, {floats(b, "dy", {-1, 2, 64})}, {table, w}));
  const Program program = b.build();
  EXPECT_THAT(optimized(program), HasSubstr("sum_rows("));
  EXPECT_THAT(ending_of(program, with_ids(program, 12, 5), true).failure,
              HasSubstr("grad has the shape"));
  for (const int64_t pairs : {3, 12}) EXPECT_TRUE(runs_alike(program, with_ids(program, pairs, 2)));
}

TEST(BatchProductsTest, SmallLayersAreLeftAlone) {
  EXPECT_THAT(after({batch_products}, embedding_then_linear(8)), Not(HasSubstr("_rows(")));
}

}  // namespace
}  // namespace sluice::passes
