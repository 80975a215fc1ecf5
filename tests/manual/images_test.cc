// Runs the C++ examples of docs/images.md.
#include "support/images.h"

#include "manual/example.h"

namespace sluice {
namespace {

TEST_F(Example, ImagesLoadUprightAndMasksAsPaletteIndices) {
  const std::vector<uint8_t> indices{1, 0}, palette{10, 20, 30, 40, 50, 60};
  scratch.write("photo.jpg", with_orientation(jpeg_bytes(4, 8, {128}), 6));
  scratch.write("mask.png", png_bytes(1, 2, PNG_FORMAT_RGB_COLORMAP, indices.data(), palette));
  Builder b;
  const Var path = b.constant("photo.jpg"), mask_path = b.constant("mask.png");
#include "images/load.inc"
  b.result("photo", photo);
  b.result("mask", mask);
  const Results results = Executor().run(b.build());
  EXPECT_EQ(results["photo"].tensor().shape(), (Shape{8, 4, 3}));
  EXPECT_EQ(to_string(results["mask"]), "[[1, 0]]");
}

TEST_F(Example, ImagesAreAugmentedIntoChannelsFirstBatches) {
  scratch.write("black.jpg", jpeg_bytes(16, 24, {0, 0, 0}));
  Builder b;
  const Var paths = list_folder(b.constant("."));
  const Var labels = b.constant(Tensor({1}, std::vector<int64_t>{7}));
#include "images/augment.inc"
  Var last = b.var(0, {DType::kFloat32, {1, 3, 224, 224}});
  b.for_each(train, [&](Var x, Var /*label*/) { last = x; });
  b.result("batch", last);
  const Tensor batch = Executor().run(b.build())["batch"].tensor();
  EXPECT_NEAR(batch.values<float>().front(), -0.485 / 0.229, 1e-4);
  EXPECT_NEAR(batch.values<float>().back(), -0.406 / 0.225, 1e-4);
}

}  // namespace
}  // namespace sluice
