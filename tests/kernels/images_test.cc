// The fast ways of resizing, flipping and transposing images, against plain ones.
#include <random>

#include "support/kernel_call.h"
#include "support/near.h"

namespace sluice {
namespace {

// With many samples at the ends of the range, where errors are greatest.
Tensor speckled(const Shape& shape) {
  std::mt19937 random(shape.count());
  Tensor image = Tensor::zeros(DType::kUint8, shape);
  for (uint8_t& sample : image.mutable_values<uint8_t>()) {
    sample = random() % 2 == 0 ? random() : random() % 2 * 255;
  }
  return image;
}

Tensor in_dtype(const Tensor& image, DType dtype) { return call("cast", {image}, {{"to", dtype}}); }

TEST(ImageKernels, ResizedBytesAreResizedFloatsRounded) {
  const std::vector<std::tuple<Shape, int, int>> cases = {
      {{40, 50, 3}, 70, 23}, {{23, 71, 1}, 17, 90},  {{30, 20, 4}, 9, 33},  {{2, 9, 7, 2}, 66, 5},
      {{5, 3}, 40, 40},      {{600, 20, 1}, 20, 20}, {{20, 700, 3}, 30, 9}, {{2, 2, 1}, 1, 1}};
  for (const auto& [shape, height, width] : cases) {
    SCOPED_TRACE(to_string(shape));
    const Tensor image = speckled(shape);
    const std::vector<double> got = as_doubles(call("image_resize", {image, height, width}));
    const std::vector<double> exact =
        as_doubles(call("image_resize", {in_dtype(image, DType::kFloat32), height, width}));
    for (size_t i = 0; i < exact.size(); ++i) ASSERT_NEAR(got[i], exact[i], 0.5001) << i;
  }
}

TEST(ImageKernels, ResizingKeepsEveryLevelThatNeedsNoMixing) {
  const Tensor image = speckled({20, 30, 3});
  EXPECT_EQ(call("image_resize", {image, 20, 30}), image);
  const Attributes nearest = {{"mode", "nearest"}};
  EXPECT_EQ(in_dtype(call("image_resize", {image, 33, 11}, nearest), DType::kFloat32),
            call("image_resize", {in_dtype(image, DType::kFloat32), 33, 11}, nearest));
  for (const int level : {0, 1, 128, 254, 255}) {
    const Tensor flat({90, 70}, std::vector<uint8_t>(90 * 70, level));
    EXPECT_EQ(call("image_resize", {flat, 3, 80}),
              Tensor({3, 80}, std::vector<uint8_t>(240, level)));
  }
}

// A wide image is resized in strips of columns, and a tall one in bands of rows.
TEST(ImageKernels, ResizingAWideImageIsResizingItsTranspose) {
  const auto transposed = [](const Tensor& images) {
    return call("transpose", {images}, {{"perm", std::vector<int64_t>{0, 2, 1, 3}}});
  };
  const Tensor wide = in_dtype(speckled({2, 3, 5000, 3}), DType::kFloat32);
  for (const int width : {1, 7, 1999, 5000, 12345}) {
    SCOPED_TRACE(width);
    const std::vector<double> got = as_doubles(call("image_resize", {wide, 2, width}));
    const std::vector<double> wanted =
        as_doubles(transposed(call("image_resize", {transposed(wide), width, 2})));
    for (size_t i = 0; i < wanted.size(); ++i) ASSERT_NEAR(got[i], wanted[i], 0.01) << i;
  }
}

TEST(ImageKernels, FlippingReversesPixelsOfEverySize) {
  for (const DType dtype : {DType::kUint8, DType::kFloat32}) {
    for (const int channels : {1, 2, 3, 4}) {
      for (const int width : {1, 5, 6, 10, 11, 70}) {
        const Tensor image = in_dtype(speckled({2, 2, width, channels}), dtype);
        EXPECT_EQ(call("image_flip", {image}),
                  call("gather", {image, call("range", {width - 1, -1, -1})}, {{"axis", 2}}));
      }
    }
  }
}

TEST(ImageKernels, ChannelsAreTransposedAsInAnyOtherDType) {
  const std::vector<std::pair<Shape, std::vector<int64_t>>> cases = {
      {{9, 11, 3}, {2, 0, 1}},       {{3, 9, 11}, {1, 2, 0}}, {{2, 9, 11, 4}, {0, 3, 1, 2}},
      {{2, 4, 9, 11}, {0, 2, 3, 1}}, {{2, 70, 3}, {2, 0, 1}}, {{3, 2, 70}, {1, 2, 0}},
      {{3, 70, 3}, {0, 2, 1}},       {{70, 2, 3}, {1, 2, 0}}, {{3, 70, 2}, {2, 1, 0}}};
  for (const auto& [shape, order] : cases) {
    const Tensor image = speckled(shape);
    const Tensor plain = call("transpose", {in_dtype(image, DType::kInt32)}, {{"perm", order}});
    for (const DType dtype : {DType::kUint8, DType::kFloat32}) {
      EXPECT_EQ(call("transpose", {in_dtype(image, dtype)}, {{"perm", order}}),
                in_dtype(plain, dtype));
    }
  }
}

}  // namespace
}  // namespace sluice
