#include <gtest/gtest.h>

#include "passes/after.h"

namespace sluice::passes {
namespace {

Var at(const Var& x, const Operand& index) { return apply("gather", {x, index}); }
Var with(const Var& x, const Operand& index, const Operand& part) {
  return apply("scatter_slices", {x, index, part});
}

template <class Body>
Program indexing(const Shape& shape, const Body& body) {
  return computing([&](Builder& b) {
    const Var m = floats(b, "m", shape), i = b.param("i", 1), j = b.param("j", 2);
    return body(m, i, j);
  });
}

Var doubled_element(const Var& m, const Var& i, const Var& j) {
  const Var row = at(m, i);
  return with(m, i, with(row, j, at(row, j) * 2));
}

TEST(JoinIndicesTest, AnElementIsReadAndWrittenWithoutItsRow) {
  const Program program = indexing({3, 4}, doubled_element);
  EXPECT_EQ(after({join_indices}, program),
            "%0 = check_indices(m, i); gather_2 = part_at(m, i, j); mul = gather_2 * 2; "
            "y = with_element(m, i, j, mul, reduction: \"none\")");
  EXPECT_TRUE(runs_alike(program));
}

TEST(JoinIndicesTest, SoIsOneOfThreeAxes) {
  const Program program = indexing({3, 4, 2}, [](const Var& m, const Var& i, const Var& j) {
    return with(m, i, doubled_element(at(m, i), j, i));
  });
  EXPECT_EQ(
      after({join_indices}, program),
      "%0 = check_indices(m, i); %1 = check_indices(m, i, j); gather_3 = part_at(m, i, j, i); "
      "mul = gather_3 * 2; y = with_element(m, i, j, i, mul, reduction: \"none\")");
  EXPECT_TRUE(runs_alike(program));
}

TEST(JoinIndicesTest, EachIndexOutOfRangeFailsAtItsOwnOp) {
  for (const Shape& shape : {Shape{1, 4}, Shape{3, 2}, Shape{1, 1}}) {
    for (const auto body :
         {+[](const Var& m, const Var& i, const Var& j) { return at(at(m, i), j); },
          +[](const Var& m, const Var& i, const Var& j) {
            return with(m, i, with(at(m, i), j, 0));
          }}) {
      const Program program = indexing(shape, body);
      EXPECT_NE(ending_of(program, random_feeds(program), true).failure, "");
      EXPECT_TRUE(runs_alike(program));
    }
  }
}

TEST(JoinIndicesTest, ARowStaysIfItGoesElsewhereOrItsTensorIsWrittenMeanwhile) {
  const Program moved = indexing({3, 4}, [](const Var& m, const Var& i, const Var& j) {
    return with(m, j, with(at(m, i), j, 0));
  });
  const Program overwritten = indexing({3, 4}, [](const Var& m, const Var& i, const Var& j) {
    const Var row = at(m, i), cleared = with(m, i, row * 0);
    return cleared + at(row, j);
  });
  const Program in_a_branch = indexing({3, 4}, [](const Var& m, const Var& i, const Var& j) {
    const Var row = at(m, i);
    m.builder().if_else(i < j, [&] { m.assign(with(m, j, row)); });
    return m + at(row, j);
  });
  for (const Program& program : {moved, overwritten, in_a_branch}) {
    EXPECT_EQ(after({join_indices}, program), after({}, program));
  }
}

}  // namespace
}  // namespace sluice::passes
