#include "support/kernel_call.h"
#include "support/outcome.h"

namespace sluice {
namespace {

std::string parts_of(std::vector<Value> args, const Attributes& attributes = {}) {
  const Value list = call_all("split_to_sequence", std::move(args), attributes)[0];
  std::string text;
  for (const Value& part : list.items()) text += to_string(part) + ";";
  return text;
}

TEST(SplitToSequenceTest, CutsBySizesByOneSizeOrIntoSingleSlices) {
  const Tensor x({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(parts_of({x}), "[[1, 2, 3]];[[4, 5, 6]];");
  EXPECT_EQ(parts_of({x}, {{"axis", -1}, {"keepdims", 0}}), "[1, 4];[2, 5];[3, 6];");
  EXPECT_EQ(parts_of({x, Tensor(2)}, {{"axis", 1}}), "[[1, 2], [4, 5]];[[3], [6]];");
  EXPECT_EQ(parts_of({Tensor({3}, {1, 2, 3}), Tensor({3}, {2, 0, 1})}), "[1, 2];[];[3];");
  EXPECT_TRUE(says(call_error("split_to_sequence", {x, Tensor({2}, {1, 2})}), "add up to 2"));
  EXPECT_TRUE(says(call_error("split_to_sequence", {x, Tensor(0)}), "above 0"));
}

TEST(ConcatTest, LargePartsOfUnequalSizesAreJoinedInPieces) {
  const auto counting = [](int64_t from, int64_t width) {
    const Tensor flat = call("range", {Tensor(from), Tensor(from + 3 * width)});
    return call("reshape", {flat, Tensor(3), Tensor(-1)});
  };
  const std::vector<Value> parts{counting(0, 70000), counting(-9, 1), counting(5, 30000)};
  InlineHost host;
  const Value whole = call_all(host, "concat", parts, {{"axis", 1}})[0];
  EXPECT_GT(host.pieces_run, 1);
  const std::vector<Value> again =
      call_all("split", {whole, Tensor(70000), Tensor(1), Tensor(30000)}, {{"axis", 1}});
  for (size_t i = 0; i < parts.size(); ++i) EXPECT_TRUE(again[i].tensor() == parts[i].tensor());
}

}  // namespace
}  // namespace sluice
