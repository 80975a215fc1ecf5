// Parts of a JPEG, against the same pixels of the whole.
#include <gtest/gtest.h>

#include "io/image.h"
#include "support/photos.h"

namespace sluice {
namespace {

const Type kRgbImage(DType::kUint8, {-1, -1, 3});

std::vector<uint8_t> samples_within(const ImagePart& part, const ImageBox& box) {
  const int64_t channels = part.pixels.count() / (part.box.height * part.box.width);
  std::vector<uint8_t> samples;
  for (int64_t y = box.top - part.box.top; y < box.top - part.box.top + box.height; ++y) {
    const auto row = part.pixels.values<uint8_t>().subspan(
        (y * part.box.width + box.left - part.box.left) * channels, box.width * channels);
    samples.insert(samples.end(), row.begin(), row.end());
  }
  return samples;
}

// Random boxes, of which many are small or touch an edge.
void expect_parts_of_the_whole(const std::string& file, int boxes, const Type& type = kRgbImage,
                               bool upright = false) {
  const std::optional<CheckedImage> checked = CheckedImage::check(file, type, upright);
  ASSERT_TRUE(checked);
  const Tensor whole = decode_image(file, type, upright);
  ASSERT_EQ(checked->shape(), whole.shape());
  const int64_t height = whole.shape()[0], width = whole.shape()[1];
  std::mt19937 random(file.size());
  const auto stretch = [&](int64_t size) {
    const int64_t length = 1 + random() % (random() % 2 == 0 ? size : std::min<int64_t>(size, 3));
    const int64_t first = random() % 4 == 0 ? size - length : random() % (size - length + 1);
    return std::pair{first, length};
  };
  for (int i = 0; i < boxes; ++i) {
    const auto [top, rows] = stretch(height);
    const auto [left, columns] = stretch(width);
    const ImageBox box{top, left, rows, columns};
    ASSERT_EQ(samples_within(checked->decode(box), box),
              samples_within({whole, {0, 0, height, width}}, box))
        << rows << " rows from " << top << ", " << columns << " columns from " << left;
  }
}

TEST(ImageParts, HaveThePixelsOfTheWholeAtEverySampling) {
  for (const auto& [across, down] : {std::pair{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {4, 2}}) {
    for (const auto& [height, width] : {std::pair{53, 67}, {33, 49}, {32, 48}, {3, 2}}) {
      SCOPED_TRACE(testing::Message() << across << "x" << down << ", width " << width);
      expect_parts_of_the_whole(
          Photo{.height = height, .width = width, .across = across, .down = down}.bytes(), 30);
    }
  }
}

TEST(ImageParts, HaveThePixelsOfTheWholeWithAnyTablesAndRestarts) {
  for (const int quality : {5, 75, 100}) {
    for (const int restart_interval : {0, 1, 3, 5}) {
      for (const bool own_tables : {false, true}) {
        SCOPED_TRACE(testing::Message() << quality << " " << restart_interval << " " << own_tables);
        const Photo photo{
            .quality = quality, .restart_interval = restart_interval, .own_tables = own_tables};
        expect_parts_of_the_whole(photo.bytes(), 10);
      }
    }
  }
}

TEST(ImageParts, HaveTheChannelsAndTheOrientationAskedFor) {
  for (const int channels : {1, 3, 4}) {
    for (const Shape& shape : {Shape{-1, -1}, Shape{-1, -1, 3}, Shape{-1, -1, 4}}) {
      expect_parts_of_the_whole(Photo{.channels = channels}.bytes(), 8, {DType::kUint8, shape});
    }
  }
  for (int orientation = 1; orientation <= 8; ++orientation) {
    SCOPED_TRACE(orientation);
    const std::string file = with_orientation(Photo().bytes(), orientation);
    expect_parts_of_the_whole(file, 10, kRgbImage, true);
    expect_parts_of_the_whole(file, 1, kRgbImage, false);
  }
}

TEST(ImageParts, AreLittleLargerThanAskedFor) {
  const auto checked = CheckedImage::check(Photo().bytes(), kRgbImage, false);
  EXPECT_EQ(checked->decode({20, 30, 5, 10}).box, (ImageBox{16, 16, 16, 32}));
}

TEST(ImageParts, AreNotOfferedForOtherKindsOfFileOrOneThatIsCutShort) {
  const uint8_t gray = 7;
  EXPECT_FALSE(CheckedImage::check(png_bytes(1, 1, PNG_FORMAT_GRAY, &gray), kRgbImage, false));
  EXPECT_FALSE(CheckedImage::check(Photo{.progressive = true}.bytes(), kRgbImage, false));
  const std::string file = Photo{.height = 20, .width = 20}.bytes();
  for (size_t size = 0; size < file.size(); size += 7) {
    const std::string start = file.substr(0, size);
    EXPECT_FALSE(CheckedImage::check(start, kRgbImage, false)) << size;
    if (size + 2 == file.size()) continue;
    EXPECT_FALSE(CheckedImage::check(start + "\xFF\xD9", kRgbImage, false)) << size;
  }
}

TEST(ImageParts, AreOfferedOnlyForAChangedFileThatStillDecodes) {
  std::mt19937 random(3);
  int offered = 0, refused = 0;
  for (const int restart_interval : {0, 2}) {
    const std::string sound =
        Photo{.height = 30, .width = 40, .restart_interval = restart_interval}.bytes();
    for (int i = 0; i < 300 && !HasFailure(); ++i) {
      SCOPED_TRACE(i);
      std::string file = sound;
      const size_t at = random() % file.size();
      file[at] = static_cast<char>(i % 2 == 0 ? random() : file[at] ^ 1 << random() % 8);
      if (CheckedImage::check(file, kRgbImage, false)) {
        ++offered;
        expect_parts_of_the_whole(file, 2);
      } else {
        ++refused;
      }
    }
  }
  EXPECT_GT(offered, 100);
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace sluice
