#include <numeric>

#include "io/image.h"
#include "io/image_files.h"
#include "sluice/tensor_files.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice {
namespace {

using image_file::Bmp, image_file::Gif, image_file::Png;

std::string decoded(const std::string& bytes, int channels = -1) {
  return outcome_of([&] { return decode_image(bytes, Type(DType::kUint8, {-1, -1, channels})); });
}

// From a file whose name misleads.
Tensor loaded_image(const std::string& bytes, const LoadOptions& options) {
  const Scratch scratch;
  return load_tensor(scratch.write("image.jpg", bytes), options);
}

std::string image_as(const std::string& bytes, DType dtype, const Shape& shape = {-1, -1}) {
  return to_string(loaded_image(bytes, {Type(dtype, shape)}));
}

TEST(Images, PngOfEveryKindGivesTheChannelsAskedFor) {
  const std::array<uint8_t, 4> rgba = {255, 0, 10, 7};
  const std::array<uint16_t, 2> deep = {0x8080, 0xFFFF};
  const std::array<uint8_t, 2> indices = {1, 0};
  EXPECT_EQ(decoded(png_bytes(1, 1, PNG_FORMAT_RGBA, &rgba), 4),
            "UINT8[1, 1, 4] [[[255, 0, 10, 7]]]");
  EXPECT_EQ(decoded(png_bytes(1, 1, PNG_FORMAT_RGBA, &rgba), 3), "UINT8[1, 1, 3] [[[255, 0, 10]]]");
  EXPECT_EQ(decoded(png_bytes(1, 1, PNG_FORMAT_RGB, &rgba), 2), "UINT8[1, 1, 2] [[[77, 255]]]");
  EXPECT_EQ(decoded(png_bytes(2, 1, PNG_FORMAT_GRAY, &rgba), 3),
            "UINT8[2, 1, 3] [[[255, 255, 255]], [[0, 0, 0]]]");
  EXPECT_EQ(decoded(png_bytes(1, 2, PNG_FORMAT_LINEAR_Y, &deep), 1),
            "UINT8[1, 2, 1] [[[128], [255]]]");
  EXPECT_EQ(decoded(png_bytes(1, 2, PNG_FORMAT_RGB_COLORMAP, &indices, {1, 2, 3, 4, 5, 6}), 3),
            "UINT8[1, 2, 3] [[[4, 5, 6], [1, 2, 3]]]");
}

TEST(Images, JpegOfEveryKindGivesRgb) {
  EXPECT_EQ(decoded(jpeg_bytes(1, 2, {90}), 3), "UINT8[1, 2, 3] [[[90, 90, 90], [90, 90, 90]]]");
  EXPECT_EQ(decoded(jpeg_bytes(1, 1, {254, 0, 0}, true), 3), "UINT8[1, 1, 3] [[[254, 0, 0]]]");
  EXPECT_EQ(decoded(jpeg_bytes(1, 1, {255, 0, 128, 128}), 3), "UINT8[1, 1, 3] [[[128, 0, 64]]]");
}

TEST(Images, SixteenBitSamplesKeepTheirValuesInEveryDTypeThatHasRoom) {
  for (const bool other_way : {false, true}) {
    const std::string depths = Png{.height = 2,
                                   .width = 3,
                                   .samples = {0, 1, 2, 100, 1000, 40000},
                                   .depth = 16,
                                   .interlaced = other_way,
                                   .zero_is_transparent = other_way}
                                   .bytes();
    for (const DType dtype : {DType::kInt32, DType::kInt64, DType::kFloat32, DType::kFloat64}) {
      EXPECT_EQ(image_as(depths, dtype), "[[0, 1, 2], [100, 1000, 40000]]");
    }
    EXPECT_EQ(image_as(depths, DType::kUint8), "[[0, 0, 0], [0, 4, 156]]");
    EXPECT_EQ(loaded_image(depths, {}).dtype(), DType::kUint8);
  }
  const std::string rgb = Png{1, 1, {1000, 2000, 65535}, PNG_COLOR_TYPE_RGB, 16}.bytes();
  EXPECT_EQ(image_as(rgb, DType::kInt32, {-1, -1, -1}), "[[[1000, 2000, 65535]]]");
  EXPECT_EQ(image_as(rgb, DType::kInt64, {-1, -1, 4}), "[[[1000, 2000, 65535, 65535]]]");
  EXPECT_EQ(image_as(rgb, DType::kInt64), "[[8944]]");
  const std::string veiled = Png{1, 1, {300, 400}, PNG_COLOR_TYPE_GRAY_ALPHA, 16}.bytes();
  EXPECT_EQ(image_as(veiled, DType::kFloat32, {-1, -1, 4}), "[[[300, 300, 300, 400]]]");
  EXPECT_EQ(image_as(veiled, DType::kInt64), "[[300]]");
}

TEST(Images, OneChannelOfWideIntegersHoldsAMasksOwnNumbers) {
  for (const int kind : {PNG_COLOR_TYPE_PALETTE, PNG_COLOR_TYPE_GRAY}) {
    for (const int depth : {1, 2, 4, 8}) {
      std::vector<int64_t> labels(99);
      for (int64_t i = 0; i < 99; ++i) labels[i] = (i * 51 + i / 11) % (1 << depth);
      for (const int way : {0, 1, 2, 3}) {
        const Png mask{9, 11, labels, kind, depth, way % 2 == 1, way >= 2};
        for (const Shape& shape : {Shape{9, 11}, Shape{9, 11, 1}}) {
          EXPECT_EQ(loaded_image(mask.bytes(), {Type(DType::kInt64, shape)}), Tensor(shape, labels))
              << "kind " << kind << ", depth " << depth << ", way " << way;
        }
      }
    }
  }
  EXPECT_EQ(image_as(Gif{{{0, 3}, {1, 2}}, false, true}.bytes(), DType::kInt32),
            "[[0, 3], [1, 2]]");
  EXPECT_EQ(image_as(Bmp{1, 3, 8, {2, 0, 255, 0}, 256}.bytes(), DType::kInt64), "[[2, 0, 255]]");
}

TEST(Images, AnyOtherTypeHoldsThePictureOfAPaletteOrOfFewBits) {
  const std::string picture = Png{1, 2, {0, 3}, PNG_COLOR_TYPE_PALETTE, 2, false, true}.bytes();
  EXPECT_EQ(image_as(picture, DType::kUint8), "[[77, 81]]");
  EXPECT_EQ(image_as(picture, DType::kFloat32), "[[77, 81]]");
  EXPECT_EQ(image_as(picture, DType::kInt64, {-1, -1, -1}), "[[[255, 0, 7, 0], [252, 9, 7, 255]]]");
  const std::string grays = Png{1, 2, {1, 3}, PNG_COLOR_TYPE_GRAY, 2}.bytes();
  EXPECT_EQ(image_as(grays, DType::kFloat32), "[[85, 255]]");
}

TEST(Images, APngMayBeLongerThanAMillionPixelsEitherWay) {
  constexpr int kLong = 1'000'001;
  std::vector<int64_t> samples(kLong);
  samples.back() = 9;
  for (const auto& [height, width] : {std::pair{1, kLong}, {kLong, 1}}) {
    const Tensor image = decode_image(Png{height, width, samples}.bytes());
    EXPECT_EQ(image.shape(), (Shape{height, width, 1}));
    EXPECT_EQ(image.values<uint8_t>().back(), 9);
  }
}

TEST(Images, StrayBytesBetweenTheSegmentsOfAJpegChangeNothing) {
  for (const bool progressive : {false, true}) {
    const std::string clean = jpeg_bytes(16, 16, {10, 200, 30}, progressive);
    for (const char* marker : {"\xFF\xDB", "\xFF\xC4", "\xFF\xDA", "\xFF\xD9"}) {
      for (const char stray : {'\0', 'x'}) {
        const std::string padded = std::string(clean).insert(clean.rfind(marker), 80, stray);
        EXPECT_EQ(decode_image(padded), decode_image(clean));
      }
    }
    EXPECT_EQ(decode_image(clean + "a trailer"), decode_image(clean));
  }
}

TEST(Images, AJpegIsDamagedIfAScanLacksBytesButNotIfItHasSomeToSpare) {
  const std::string clean = jpeg_bytes(64, 64, {90});
  EXPECT_TRUE(says(decoded(std::string(clean).erase(clean.size() - 22, 20)), "premature end"));
  const std::string restarting = jpeg_bytes(16, 16, {90}, false, 1);
  const size_t restart = restarting.find("\xFF\xD1");
  EXPECT_EQ(decode_image(restarting), decode_image(jpeg_bytes(16, 16, {90})));
  EXPECT_EQ(decode_image(std::string(restarting).insert(restart, 40, 'x')),
            decode_image(restarting));
  EXPECT_TRUE(says(decoded(std::string(restarting).erase(restart, 2)), "is damaged"));
}

TEST(Images, AGifGivesItsFirstFrameOnItsCanvas) {
  const std::string still = Gif{{{0, 1}}}.bytes(), other = Gif{{{2, 2}}}.bytes();
  EXPECT_EQ(decoded(still), "UINT8[1, 2, 3] [[[255, 0, 7], [254, 3, 7]]]");
  const std::string moving = still.substr(0, still.size() - 1) + other.substr(other.find('!'));
  EXPECT_EQ(decoded(moving), decoded(still));
  EXPECT_EQ(decoded(Gif{.rows = {{0, 1}}, .one_is_transparent = true}.bytes()),
            "UINT8[1, 2, 4] [[[255, 0, 7, 255], [254, 3, 7, 0]]]");
  EXPECT_EQ(image_as(Gif{.rows = {{0}}, .margin = 1}.bytes(), DType::kInt64), "[[3, 3], [3, 0]]");
  // The rows are stored in the order 0, 8, 4, 2, 6, 1, 3, 5, 7.
  const Gif interlaced{{{0}, {1}, {2}, {3}, {0}, {1}, {2}, {3}, {0}}, true};
  EXPECT_EQ(image_as(interlaced.bytes(), DType::kInt64),
            "[[0], [1], [3], [2], [2], [3], [0], [0], [1]]");
}

TEST(Images, AWebpGivesItsPixelsOrItsFirstFrame) {
  using image_file::riff_chunk, image_file::webp;
  const std::string opaque = webp(1, 2, {1, 2, 3, 255, 4, 5, 6, 255});
  EXPECT_EQ(decoded(opaque), "UINT8[1, 2, 3] [[[1, 2, 3], [4, 5, 6]]]");
  EXPECT_EQ(decoded(webp(1, 1, {200, 2, 3, 9})), "UINT8[1, 1, 4] [[[200, 2, 3, 9]]]");
  EXPECT_EQ(decoded(webp(1, 1, {255, 255, 255, 255}, 100)), "UINT8[1, 1, 3] [[[255, 255, 255]]]");
  const auto frame = [](const std::string& still) {
    return riff_chunk("ANMF", little_endian(0, 6) + little_endian(1, 6) + little_endian(50, 4) +
                                  still.substr(12));
  };
  const std::string frames = frame(opaque) + frame(webp(1, 2, image_file::Bytes(8, 255)));
  EXPECT_EQ(
      decoded(image_file::extended_webp(1, 2, 2, riff_chunk("ANIM", little_endian(0, 6)) + frames)),
      decoded(opaque));
}

TEST(Images, BmpOfFourBitsMayFillItsRows) {
  const image_file::Bytes rows = {0x89, 0xAB, 0xCD, 0xEF, 0x01, 0x23, 0x45, 0x67};
  const LoadOptions labels{Type(DType::kInt64, {-1, -1})};
  EXPECT_EQ(
      loaded_image(Bmp{2, 8, 4, rows, 16}.bytes(), labels),
      Tensor({2, 8}, std::vector<int64_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}));
  EXPECT_EQ(loaded_image(Bmp{-2, 7, 4, rows, 16}.bytes(), labels),
            Tensor({2, 7}, std::vector<int64_t>{8, 9, 10, 11, 12, 13, 14, 0, 1, 2, 3, 4, 5, 6}));
}

TEST(Images, BmpOfEveryKindGivesItsColours) {
  for (const int header : {12, 40, 108, 124}) {
    SCOPED_TRACE(header);
    const std::string column = "UINT8[2, 1, 3] [[[6, 5, 4]], [[3, 2, 1]]]";
    EXPECT_EQ(decoded(Bmp{2, 1, 24, {1, 2, 3, 0, 4, 5, 6, 0}, 0, header}.bytes()), column);
    const std::string pair = "UINT8[1, 2, 3] [[[254, 3, 7], [255, 0, 7]]]";
    EXPECT_EQ(decoded(Bmp{1, 2, 1, {0x80, 0, 0, 0}, 2, header}.bytes()), pair);
    EXPECT_EQ(decoded(Bmp{1, 2, 4, {0x10, 0, 0, 0}, 16, header}.bytes()), pair);
    EXPECT_EQ(decoded(Bmp{1, 2, 8, {1, 0, 0, 0}, 256, header}.bytes()), pair);
    if (header == 12) continue;
    EXPECT_EQ(decoded(Bmp{-2, 1, 32, {4, 5, 6, 0, 1, 2, 3, 0}, 0, header}.bytes()), column);
    EXPECT_EQ(decoded(Bmp{1, 2, 8, {1, 1, 1, 0, 0, 1}, 2, header, 1}.bytes()), pair);
    EXPECT_EQ(decoded(Bmp{1, 1, 16, {0xE0, 0x7F, 0, 0}, 0, header}.bytes()),
              "UINT8[1, 1, 3] [[[255, 255, 0]]]");
    EXPECT_EQ(
        decoded(Bmp{1, 1, 16, {0xFF, 0x07, 0, 0}, 0, header, 3, {0xF800, 0x7E0, 0x1F}}.bytes()),
        "UINT8[1, 1, 3] [[[0, 255, 255]]]");
  }
  EXPECT_TRUE(says(decoded(Bmp{1, 2, 8, {0, 2, 9, 0, 0, 1}, 2, 40, 1}.bytes()), "leave the image"));
  Bmp veiled{1, 1, 32, {1, 2, 3, 4}, 0, 124, 3, {0xFF0000, 0xFF00, 0xFF, 0xFF000000}};
  EXPECT_EQ(decoded(veiled.bytes()), "UINT8[1, 1, 4] [[[3, 2, 1, 4]]]");
  std::swap(veiled.masks[0], veiled.masks[2]);
  EXPECT_TRUE(says(decoded(veiled.bytes()), "32 bits a pixel and compression 3, is not read"));
  EXPECT_EQ(decoded(Bmp{1, 1, 8, {200, 0, 0, 0}, 2}.bytes()), "UINT8[1, 1, 3] [[[0, 0, 0]]]");
}

TEST(Images, TheFormatFollowsFromTheContentUnderAnyName) {
  const Scratch scratch;
  for (const std::string& red : {Bmp{1, 1, 24, {7, 0, 255, 0}}.bytes(), Gif{{{0}}}.bytes(),
                                 image_file::webp(1, 1, {255, 0, 7, 255})}) {
    for (const char* name : {"a.jpg", "a.png", "a.BMP", "a.gif", "a.webp", "a"}) {
      EXPECT_EQ(to_string(load_tensor(scratch.write(name, red))), "[[[255, 0, 7]]]") << name;
    }
  }
  EXPECT_EQ(to_string(load_tensor(scratch.write("table", "BMI,age,height\n20,30,170\n"))),
            "[[20, 30, 170]]");
  EXPECT_EQ(decoded("<html>not found</html>"), "not a PNG, JPEG, WebP, GIF or BMP image");
}

TEST(Images, EachOrientationIsTurnedUprightOnlyOnRequest) {
  // What Pillow's exif_transpose makes of the first. 9 is no orientation.
  const std::array<std::string, 9> upright{
      "[[1, 2, 3], [4, 5, 6]]",   "[[3, 2, 1], [6, 5, 4]]",   "[[6, 5, 4], [3, 2, 1]]",
      "[[4, 5, 6], [1, 2, 3]]",   "[[1, 4], [2, 5], [3, 6]]", "[[4, 1], [5, 2], [6, 3]]",
      "[[6, 3], [5, 2], [4, 1]]", "[[3, 6], [2, 5], [1, 4]]", "[[1, 2, 3], [4, 5, 6]]"};
  image_file::Bytes rgba;
  for (uint8_t gray = 1; gray <= 6; ++gray) rgba.insert(rgba.end(), {gray, gray, gray, 255});
  for (int orientation = 1; orientation <= 9; ++orientation) {
    Png png{
        .height = 2, .width = 3, .samples = {1, 2, 3, 4, 5, 6}, .exif = exif_bytes(orientation)};
    const std::string shallow = png.bytes();
    png.depth = 16;
    const std::string webp = image_file::extended_webp(
        2, 3, 8,
        image_file::webp(2, 3, rgba).substr(12) +
            image_file::riff_chunk("EXIF", exif_bytes(orientation, true)));
    for (const std::string& file : {shallow, png.bytes(), webp}) {
      const Type type(DType::kInt64, {-1, -1});
      EXPECT_EQ(to_string(loaded_image(file, {.type = type, .upright = true})),
                upright[orientation - 1]);
      EXPECT_EQ(to_string(loaded_image(file, {.type = type})), upright[0]);
    }
  }
}

TEST(Images, AJpegsOrientationIsFoundAmongItsOtherSegments) {
  const std::string plain = jpeg_bytes(24, 40, {1, 2, 3}), mark("Exif\0\0", 6);
  const std::string turned = with_orientation(plain, 6);
  const std::string busy = with_segment(with_segment(turned, '\xE1', "<xmp/>"), '\xFE', "comment");
  EXPECT_EQ(decode_image(busy, {}, true).shape(), (Shape{40, 24, 3}));
  EXPECT_EQ(decode_image(busy).shape(), (Shape{24, 40, 3}));
  for (const std::string& file : {plain, with_segment(plain, '\xE1', mark + "garbled")}) {
    EXPECT_EQ(decode_image(file, {}, true).shape(), (Shape{24, 40, 3}));
  }
}

TEST(Images, ACutImageIsAnErrorRatherThanGrayPixels) {
  const std::string gif = Gif{{{0, 1, 2, 3}, {3, 1, 2, 0}}}.bytes();
  for (const std::string& whole :
       {Png{8, 8, std::vector<int64_t>(64, 9)}.bytes(),
        with_segment(jpeg_bytes(16, 16, {1, 2, 3}), '\xE1', std::string(40, 'x')),
        gif.substr(0, gif.size() - 1),  // The trailer lies past the first frame.
        image_file::webp(4, 4, image_file::Bytes(64, 9)),
        image_file::webp(4, 4, image_file::Bytes(64, 9), 80),
        Bmp{2, 1, 24, image_file::Bytes(8, 1)}.bytes(),
        Bmp{1, 2, 8, {2, 1, 0, 1}, 2, 40, 1}.bytes()}) {
    EXPECT_TRUE(decoded(whole).starts_with("UINT8"));
    for (size_t size = 16; size < whole.size(); ++size) {
      EXPECT_TRUE(says(decoded(whole.substr(0, size)), "is damaged")) << size;
    }
  }
}

TEST(Images, EveryDecoderRefusesMorePixelsThanTheLimit) {
  std::string jpeg = jpeg_bytes(8, 8, {1}), gif = Gif{{{0}}}.bytes(), png = Png{1, 1, {0}}.bytes();
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xF0\xF0\xF0\xF0");
  gif.replace(6, 4, "\xF0\xF0\xF0\xF0");
  png.replace(16, 8, "\x7F\xFF\xFF\xFF\x7F\xFF\xFF\xFF");
  const std::string sum = little_endian(crc32(0, reinterpret_cast<const Bytef*>(&png[12]), 17), 4);
  png.replace(29, 4, std::string(sum.rbegin(), sum.rend()));
  for (const std::string& huge : {jpeg, gif, png, Bmp{INT32_MAX, INT32_MAX, 24}.bytes(),
                                  image_file::extended_webp(20'000, 20'000, 2, "")}) {
    EXPECT_TRUE(says(decoded(huge), "more than the limit"));
  }
}

}  // namespace
}  // namespace sluice
