// The attributes of ONNX's ConvTranspose and Resize that no Fluid op reaches.
#include "support/kernel_call.h"
#include "support/outcome.h"

namespace sluice {
namespace {

TEST(ConvTransposeTest, PaddingFollowsFromTheShapeThatIsAskedFor) {
  const auto spread = [](Attributes attributes) {
    attributes["strides"] = Shape{1, 2};
    const Tensor x({1, 1, 1, 2}, {1.0, 2.0}), w({1, 1, 1, 3}, {1.0, 10.0, 100.0});
    return outcome_of(
        [&] { return call("reshape", {call("conv_transpose", {x, w}, attributes), Tensor(-1)}); });
  };
  EXPECT_EQ(spread({}), "FLOAT64[5] [1, 10, 102, 20, 200]");
  EXPECT_EQ(spread({{"auto_pad", "SAME_UPPER"}}), "FLOAT64[4] [1, 10, 102, 20]");
  EXPECT_EQ(spread({{"auto_pad", "SAME_LOWER"}}), "FLOAT64[4] [10, 102, 20, 200]");
  EXPECT_EQ(spread({{"output_shape", Shape{1, 2}}}), "FLOAT64[2] [102, 20]");
  EXPECT_EQ(spread({{"output_shape", Shape{1, 6}}}), "FLOAT64[6] [1, 10, 102, 20, 200, 0]");
  EXPECT_TRUE(says(spread({{"pads", Shape{0, 2, 0, 3}}}), "leaves nothing"));
}

TEST(ResizeTest, EachMappingAndRoundingPicksItsElements) {
  const auto picks = [](double target, const Attributes& attributes) {
    return outcome_of(
        [&] { return call("resize", {Tensor({4}, {0, 1, 2, 3}), Tensor(target)}, attributes); });
  };
  const char* mapping = "coordinate_transformation_mode";
  EXPECT_EQ(picks(2, {}), "INT32[2] [0, 2]");
  EXPECT_EQ(picks(2, {{"nearest_mode", "round_prefer_ceil"}}), "INT32[2] [1, 3]");
  EXPECT_EQ(picks(1, {}), "INT32[1] [1]");
  EXPECT_EQ(picks(1, {{mapping, "pytorch_half_pixel"}}), "INT32[1] [0]");
  EXPECT_EQ(picks(3, {{mapping, "align_corners"}, {"nearest_mode", "ceil"}}), "INT32[3] [0, 2, 3]");
  EXPECT_EQ(picks(1.6, {{"by", "scales"}, {mapping, "asymmetric"}, {"nearest_mode", "floor"}}),
            "INT32[6] [0, 0, 1, 1, 2, 3]");
  EXPECT_TRUE(says(picks(1.5, {}), "1.5 cannot be a size"));
  EXPECT_TRUE(says(picks(2, {{"mode", "cubic"}}), "must be one of: nearest"));
}

}  // namespace
}  // namespace sluice
