// Where ONNX's operators leave room to differ. The values said to be ONNX Runtime's are from 1.24.
#include "support/kernel_call.h"
#include "support/outcome.h"

namespace sluice {
namespace {

// 0, 1, 2 and so on.
Tensor first_numbers(float count) { return call("range", {0.0F, count}); }

TEST(OnnxRuntimeTest, NegativePaddingRemovesElementsBeforeAnyAreCopied) {
  const auto padded = [](const char* mode, int64_t before, int64_t after) {
    return to_string(call("pad", {Tensor({4}, {1, 2, 3, 4}), 0, before, after}, {{"mode", mode}}));
  };
  EXPECT_EQ(padded("wrap", -1, 2), "[2, 3, 4, 2, 3]");
  EXPECT_EQ(padded("wrap", 2, -1), "[2, 3, 1, 2, 3]");
  EXPECT_EQ(padded("wrap", -2, 5), "[3, 4, 3, 4, 3, 4, 3]");
  EXPECT_EQ(padded("wrap", -3, 2), "[4, 4, 4]");
  EXPECT_EQ(padded("wrap", -1, 1), "[2, 3, 4, 2]");
  EXPECT_EQ(padded("reflect", -1, 2), "[2, 3, 4, 3, 2]");
  EXPECT_EQ(padded("reflect", 2, -1), "[3, 2, 1, 2, 3]");
  EXPECT_EQ(padded("edge", 5, -2), "[1, 1, 1, 1, 1, 1, 2]");
  EXPECT_EQ(padded("constant", -5, 3), "[0, 0]");
  // NumPy's, where ONNX Runtime reads outside the tensor.
  EXPECT_EQ(padded("reflect", -1, 3), "[2, 3, 4, 3, 2, 3]");
  for (const char* mode : {"wrap", "reflect", "edge"}) {
    EXPECT_TRUE(says(outcome_of([&] { padded(mode, -4, 2); }), "nothing is left of axis 0"));
  }
  const Tensor matrix = first_numbers(9).reshaped({3, 3});
  EXPECT_EQ(to_string(call("pad", {matrix, 0.0F, -1L, 1L, 1L, -1L}, {{"mode", "wrap"}})),
            "[[4, 3, 4], [7, 6, 7], [4, 3, 4]]");
}

TEST(OnnxRuntimeTest, ABackwardSliceFromBeforeTheStartIsPythonsUnlessAskedOtherwise) {
  const Attributes python{{"steps", -1}}, onnx{{"steps", -1}, {"start_inside", 1}};
  const Tensor x = first_numbers(5);
  EXPECT_EQ(to_string(call("slice", {x, -10L, -20L}, python)), "[]");
  EXPECT_EQ(to_string(call("slice", {x, -10L, -20L}, onnx)), "[0]");
  EXPECT_EQ(to_string(call("slice", {x, -10L, 0L}, onnx)), "[]");
  EXPECT_EQ(to_string(call("slice", {x, 2L, -20L}, onnx)), "[2, 1, 0]");
  EXPECT_EQ(to_string(call("slice", {first_numbers(0), -10L, -20L}, onnx)), "[]");
  EXPECT_EQ(to_string(call("slice_grad", {Tensor({1}, {7.0F}), x, -10L, -20L}, onnx)),
            "[7, 0, 0, 0, 0]");
}

TEST(OnnxRuntimeTest, SamePaddingIsNegativeOnlyOnRequest) {
  struct Row {
    const char* mode;
    int64_t size, taps, stride;
    const char *usual, *onnx_runtime;
  };
  for (const Row& row : {Row{"SAME_UPPER", 6, 1, 3, "[0, 3]", "[1, 4]"},
                         {"SAME_UPPER", 5, 1, 3, "[0, 3]", "[0, 3]"},
                         {"SAME_UPPER", 8, 2, 4, "[1, 5]", "[2, 6]"},
                         {"SAME_UPPER", 10, 1, 5, "[0, 5]", "[2, 7]"},
                         {"SAME_LOWER", 6, 1, 3, "[0, 3]", "[0, 3]"},
                         {"SAME_LOWER", 8, 1, 4, "[0, 4]", "[1, 5]"},
                         {"SAME_LOWER", 10, 1, 5, "[0, 5]", "[1, 6]"}}) {
    const Tensor x = first_numbers(static_cast<float>(row.size)).reshaped({1, 1, 1, row.size});
    Attributes window{{"auto_pad", row.mode},
                      {"kernel_shape", Shape{1, row.taps}},
                      {"strides", Shape{1, row.stride}}};
    EXPECT_EQ(to_string(call("max_pool", {x}, window).reshaped({2})), row.usual);
    window["negative_pads"] = 1;
    const Tensor y = call("max_pool", {x}, window);
    EXPECT_EQ(to_string(y.reshaped({2})), row.onnx_runtime);
    // Each element is its own index, so it is at that index that the gradient must arrive.
    const Tensor dx = call("max_pool_grad", {y, x, y}, window);
    for (const float index : y.values<float>()) {
      EXPECT_EQ(dx.values<float>()[static_cast<size_t>(index)], index);
    }
  }
}

TEST(OnnxRuntimeTest, ResizeRepeatsTheRoundingOfPaddleOrOfOnnxRuntime) {
  struct Row {
    const char *mapping, *rounding, *by;
    float size;
    double target;
    size_t at;
    float paddle, onnx_runtime;
  };
  for (const Row& row : std::vector<Row>{
           {"half_pixel", "round_prefer_floor", "sizes", 4, 14, 10, 3, 2},
           {"pytorch_half_pixel", "round_prefer_ceil", "scales", 6, 1.7F, 8, 4, 5},
           {"align_corners", "round_prefer_ceil", "sizes", 14, 23, 11, 6, 7},
           {"asymmetric", "floor", "sizes", 14, 2, 1, 7, 6},
           {"asymmetric", "floor", "scales", 11, 1.7F, 17, 9, 10},
       }) {
    Attributes how{{"coordinate_transformation_mode", row.mapping},
                   {"nearest_mode", row.rounding},
                   {"by", row.by}};
    const auto picked = [&] {
      return call("resize", {first_numbers(row.size), row.target}, how).values<float>()[row.at];
    };
    EXPECT_EQ(picked(), row.paddle) << row.mapping;
    how["arithmetic"] = "onnxruntime";
    EXPECT_EQ(picked(), row.onnx_runtime) << row.mapping;
  }
}

}  // namespace
}  // namespace sluice
