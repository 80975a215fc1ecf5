// The expected values are those of torchvision.transforms.v2.
#include <gmock/gmock.h>

#include <set>

#include "sluice/executor.h"
#include "sluice/file_ops.h"
#include "sluice/ops.h"
#include "support/near.h"

namespace sluice {
namespace {

class Augment : public testing::Test {
 protected:
  using Bytes = std::vector<uint8_t>;

  Tensor value_of(const Var& var, int workers = 1) {
    b_.result("y", var);
    return Executor({.workers = workers}).run(b_.build())["y"].tensor();
  }

  // What `body` gives for each of `count` items of a stream, in one tensor.
  Var for_items(int count, const std::function<Var()>& body) {
    const Stream items =
        rows({range(b_, 0, count)}).map([&](Var) { return body(); }, {.workers = 3});
    Var all = reshape(body(), {-1});
    b_.for_each(items.batch(count), [&](Var batch) { all = reshape(batch, {-1}); });
    return all;
  }

  template <class Body>
  static std::string refusal_of(const Body& body) {
    try {
      body();
    } catch (const InvalidProgram& error) {
      return error.what();
    }
    return "";
  }

  Builder b_;
  const Var photo_ = b_.constant(Tensor(
      {2, 3, 3}, Bytes{255, 0, 0, 12, 200, 99, 90, 90, 90, 3, 40, 250, 250, 240, 17, 130, 7, 131}));
};

TEST_F(Augment, EachChangeOfColourGivesTorchvisionsLevels) {
  const auto expect = [&](const ColorJitterOptions& options, const Bytes& levels) {
    EXPECT_EQ(to_string(value_of(color_jitter(photo_, options))),
              to_string(Tensor({2, 3, 3}, levels)));
  };
  expect({.brightness = {1.3, 1.3}},
         {255, 0, 0, 15, 255, 128, 116, 116, 116, 3, 52, 255, 255, 255, 22, 169, 9, 170});
  expect({.contrast = {0.6, 0.6}},
         {194, 41, 41, 48, 161, 100, 95, 95, 95, 43, 65, 191, 191, 185, 51, 119, 45, 120});
  expect({.saturation = {1.7, 1.7}},
         {255, 0, 0, 0, 247, 75, 90, 90, 90, 0, 31, 255, 255, 255, 0, 181, 0, 182});
  expect({.hue = {-0.21, -0.21}},
         {189, 0, 255, 162, 200, 12, 90, 90, 90, 3, 250, 149, 250, 17, 87, 7, 40, 131});
  expect({}, {255, 0, 0, 12, 200, 99, 90, 90, 90, 3, 40, 250, 250, 240, 17, 130, 7, 131});
}

TEST_F(Augment, AGrayImageHasOnlyBrightnessAndContrast) {
  const ColorJitterOptions options{.contrast = {1.5, 1.5}, .saturation = 0.9, .hue = 0.4};
  EXPECT_EQ(to_string(value_of(color_jitter(gather(photo_, 0, 2), options))),
            "[[255, 0, 73], [0, 255, 133]]");
}

TEST_F(Augment, ChangesOfFloatsComeInTheirOrderAndEachImageHasItsOwnContrast) {
  const Var floats = cast<float>(photo_) / 255,
            order = b_.constant(Tensor({4}, std::vector<int64_t>{3, 1, 2, 0}));
  const Var both = apply("image_adjust", {stack({floats * 0, floats}), order, 0.9, 1.2, 0.5, 0.4});
  EXPECT_TRUE(is_near(value_of(gather(both, 1)),
                      Tensor({2, 3, 3}, {0.28421, 0.73421, 0.4602, 0.47091, 0.14203, 0.52555,
                                         0.30115, 0.30115, 0.30115, 0.64157, 0.28879, 0.19157,
                                         0.23516, 0.54837, 0.68516, 0.31404, 0.41696, 0.17955})));
}

TEST_F(Augment, JitterDrawsFactorsFromTheirRangesAndEveryOrder) {
  const Var gray = b_.constant(Tensor({1, 1}, {0.25F}));
  const Var factors = 4 * for_items(200, [&] { return color_jitter(gray, {.brightness = 1.5}); });
  EXPECT_TRUE(is_near(value_of(stack({reduce_min(factors), reduce_max(factors)})),
                      Tensor({2}, {0.0, 2.5}), 0.08));
  // Flattening first gives 0.6 * 1.5; brightening first clips the 1.
  const Var pair = b_.constant(Tensor({1, 2}, {0.2F, 1.0F}));
  const Var levels = for_items(
      20, [&] { return color_jitter(pair, {.brightness = {1.5, 1.5}, .contrast = {0, 0}}); });
  const std::vector<double> seen = as_doubles(value_of(round(levels * 100)));
  EXPECT_EQ(std::set(seen.begin(), seen.end()), (std::set<double>{65, 90}));
}

TEST_F(Augment, NormalizingScalesBytesFirst) {
  const Tensor expected({2, 3, 3}, {2.24891, -2.03571, -1.80444, -1.91241, 1.46569, -0.07895,
                                    -0.57668, -0.46008, -0.23582, -2.06653, -1.33543, 2.55285,
                                    2.16328, 2.16597, -1.50815, 0.10831, -1.91317, 0.47878});
  for (const Var& image : {photo_, cast<float>(photo_) / 255}) {
    const Var normalized = normalize_image(image, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});
    EXPECT_TRUE(is_near(value_of(normalized), expected));
  }
}

TEST_F(Augment, ACropThatNeverFitsFallsBackToTheMiddle) {
  const Var wide = reshape(cast<uint8_t>(range(b_, 0, 40) * 37), {4, 10});
  const Var of_wide = random_resized_crop(wide, 3, 2, {.scale = {2, 2}});
  const Var of_tall = random_resized_crop(cast<float>(transpose(wide)), 3, 2, {.scale = {2, 2}});
  EXPECT_TRUE(is_near(value_of(cast<float>(of_wide)),
                      Tensor({3, 2}, {124, 146, 119, 106, 154, 107}), 0.01));
  EXPECT_TRUE(is_near(value_of(cast<float>(of_tall)),
                      Tensor({3, 2}, {134.71428, 131.0, 107.52381, 136.31746, 141.28571, 101.0})));
}

TEST_F(Augment, CropsLieWhereTorchvisionsDoOnAverage) {
  constexpr int kCrops = 600;
  // Each pixel holds its row and its column, and an enlarged crop keeps its corners.
  const Var row = expand(unsqueeze(range(b_, 0, 30), 1), {30, 40});
  const Var places = cast<uint8_t>(stack({row, expand(range(b_, 0, 40), {30, 40})}, 2));
  const Var boxes = for_items(kCrops, [&] {
    const Var crop = reshape(random_resized_crop(places, 30, 40, {.mode = "nearest"}), {-1, 2});
    const Var first = cast<float>(gather(crop, 0));
    return concat({first, cast<float>(gather(crop, -1)) - first + 1});
  });
  // The top, left, height and width, over 40,000 crops.
  const std::vector<double> expected = {4.08, 8.66, 21.84, 22.76};
  EXPECT_THAT(as_doubles(value_of(reduce_mean(reshape(boxes, {-1, 4}), {.axes = {0}}))),
              testing::Pointwise(testing::DoubleNear(0.8), expected));
}

TEST_F(Augment, DrawsAreTheSameOnAnyNumberOfWorkers) {
  const Var all = for_items(
      12, [&] { return color_jitter(random_resized_crop(photo_, 2, 2), {0.4, 0.4, 0.4, 0.1}); });
  EXPECT_EQ(value_of(all, 1), value_of(all, 3));
}

TEST_F(Augment, KeysTakeThePlaceOfALoopsTurn) {
  Var keyed = b_.var(0.0), plain = b_.var(0.0);
  const auto total = [&](const std::vector<Operand>& keys) {
    const Var crop = random_resized_crop(cast<float>(photo_) / 255, 2, 2, {.keys = keys});
    return reduce_sum(color_jitter(crop, {.contrast = 0.5, .hue = 0.3, .keys = keys}));
  };
  b_.repeat(2, [&] {
    keyed = total({7}) - keyed;
    plain = total({}) - plain;
  });
  EXPECT_EQ(to_string(value_of(stack({keyed, plain}) == 0)), "[true, false]");
}

TEST_F(Augment, BadOptionsAreRefusedAtTheCallersLine) {
  const std::vector<std::pair<std::function<void()>, std::string>> cases = {
      {[&] { color_jitter(photo_, {.hue = 0.6}); }, "hue must be a low and a high bound from -0.5"},
      {[&] { color_jitter(photo_, {.contrast = -1}); }, "contrast must be at least 0, not -1"},
      {[&] { color_jitter(photo_, {.saturation = {2, 1}}); },
       "saturation must be a low and a high"},
      {[&] { color_jitter(slice(photo_, 2, 0, 2), {.hue = 0.1}); }, "1 or 3 channels"},
      {[&] { random_resized_crop(photo_, 2, 2, {.ratio = {0, 1}}); }, "ratio must be"},
      {[&] { random_resized_crop(photo_, 2, 2, {.mode = "cubic"}); }, "mode is linear or nearest"},
      {[&] { random_resized_crop(reshape(photo_, {-1}), 2, 2); }, "an image is"},
      {[&] { normalize_image(photo_, {0.5, 0.5}, {1}); }, "mean has 2 numbers"},
      {[&] { normalize_image(photo_, {0.5}, {0}); }, "must not be 0"},
      {[&] { normalize_image(cast<int64_t>(photo_), {0.5}, {1}); }, "UINT8 or floats"}};
  for (const auto& [body, cause] : cases) {
    EXPECT_THAT(refusal_of(body),
                testing::AllOf(testing::HasSubstr("augment_test.cc"), testing::HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace sluice
