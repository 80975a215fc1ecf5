#include "passes/after.h"
#include "sluice/file_ops.h"
#include "sluice/ops.h"
#include "support/photos.h"
#include "support/scratch.h"

namespace sluice::passes {
namespace {

class FuseImages : public testing::Test {
 protected:
  template <class Body>
  static Program of_photo(const Body& body, const ImageOptions& options = {}) {
    return computing(
        [&](Builder& b) { return body(load_image(b.param("path", DType::kString), options)); });
  }

  static std::string lazy_kernels(const Program& program) {
    const std::string ops = after({fuse_images}, program);
    const std::regex lazy(R"(lazy_(\w+))");
    std::string names;
    for (std::sregex_iterator at(ops.begin(), ops.end(), lazy), end; at != end; ++at) {
      names += (names.empty() ? "" : " ") + at->str(1);
    }
    return names;
  }

  Feeds fed(const std::string& bytes, const std::string& name = "photo.jpg") const {
    return {{"path", scratch_.write(name, bytes)}};
  }

  static Var lower_half(const Var& image) {
    const Var half = size(image, 0) / 2;
    return crop_image(image, half, 1, half, size(image, 1) - 3);
  }
  static Var middle(const Var& image) {
    return crop_image(resize_image(image, 30, 41), 5, 9, 20, 20);
  }
  static Var random_part(const Var& image) { return random_resized_crop(image, 12, 17); }
  static Var corner(const Var& image) { return crop_image(image, 0, 0, 4, 4); }

  const Scratch scratch_;
};

TEST_F(FuseImages, JoinsALoadWithItsCropsAndResizesThoughItsSizesAreRead) {
  EXPECT_EQ(lazy_kernels(of_photo(lower_half)), "load image_crop");
  EXPECT_EQ(lazy_kernels(of_photo(middle)), "load image_resize image_crop");
  EXPECT_EQ(lazy_kernels(of_photo(random_part)), "load image_crop image_resize");
}

TEST_F(FuseImages, LeavesAnImageWhosePixelsAreAllNeeded) {
  EXPECT_EQ(lazy_kernels(of_photo([](Var image) { return resize_image(image, 4, 4); })), "");
  EXPECT_EQ(lazy_kernels(of_photo([](Var image) { return corner(image) + reduce_max(image); })),
            "");
  const auto also_a_result = [](Var image) {
    image.builder().result("whole", image);
    return corner(image);
  };
  EXPECT_EQ(lazy_kernels(of_photo(also_a_result)), "");
  const auto across_a_safe_point = [](Var image) {
    image.builder().sleep(1);
    return corner(image);
  };
  EXPECT_EQ(lazy_kernels(of_photo(across_a_safe_point)), "");
}

TEST_F(FuseImages, EndsAChainAtAnImageThatIsReadAgain) {
  const Program program = of_photo([](Var image) {
    const Var half = lower_half(image);
    return resize_image(half, 4, 4) + reduce_max(half);
  });
  EXPECT_EQ(lazy_kernels(program), "load image_crop");
  EXPECT_TRUE(runs_alike(program, fed(Photo().bytes())));
}

TEST_F(FuseImages, GivesTheSamePixelsOfEveryKindOfFile) {
  std::vector<uint8_t> ramp(40 * 30);
  for (size_t i = 0; i < ramp.size(); ++i) ramp[i] = i * 7;
  const std::vector<std::string> files = {Photo().bytes(),
                                          with_orientation(Photo().bytes(), 6),
                                          Photo{.channels = 1}.bytes(),
                                          Photo{.channels = 4}.bytes(),
                                          Photo{.progressive = true}.bytes(),
                                          png_bytes(40, 30, PNG_FORMAT_GRAY, ramp.data())};
  for (const auto body : {lower_half, middle, random_part}) {
    const Program program = of_photo(body, {.upright = true});
    for (const std::string& file : files) {
      EXPECT_EQ(ending_of(program, fed(file), true).failure, "");
      EXPECT_TRUE(runs_alike(program, fed(file)));
    }
  }
}

TEST_F(FuseImages, TakesBytesInMemoryAndFilesThatAreNoImages) {
  const Program decoding = computing([](Builder& b) {
    return middle(apply("image_decoder", {apply("read_file", {b.param("path", DType::kString)})}));
  });
  EXPECT_EQ(lazy_kernels(decoding), "image_decoder image_resize image_crop");
  EXPECT_TRUE(runs_alike(decoding, fed(Photo().bytes())));

  const Program table = computing([](Builder& b) {
    return crop_image(load(b.param("path", DType::kString), {DType::kUint8, {-1, 3}}), 1, 1, 1, 2);
  });
  EXPECT_EQ(to_string(ending_of(table, fed("1,2,3\n4,5,6\n", "t.csv"), true).results["y"]),
            "[[5, 6]]");
  EXPECT_TRUE(runs_alike(table, fed(Photo().bytes()))) << "it is too wide";
}

TEST_F(FuseImages, FailsAtTheLoadForDamageFarFromTheCrop) {
  const Program program = of_photo([](Var image) {
    image.builder().print("loaded");
    return corner(image);
  });
  ASSERT_EQ(lazy_kernels(program), "load image_crop");
  const std::string sound = Photo().bytes();
  const size_t late = sound.size() - 100;
  for (const std::string& file : {sound.substr(0, late), sound.substr(0, late) + "\xFF\xD9",
                                  sound.substr(0, sound.size() - 2),
                                  std::string(sound).replace(late, 2, "\xFF\xD3"), std::string()}) {
    EXPECT_NE(ending_of(program, fed(file), true).failure, "");
    EXPECT_TRUE(runs_alike(program, fed(file)));
  }
}

TEST_F(FuseImages, FailsAtTheStepWhoseSizesAreWrong) {
  const Program program = of_photo([](Var image) {
    Builder& b = image.builder();
    const Var resized = resize_image(image, b.param("side", 9), 9);
    b.print("resized");
    return crop_image(resized, 2, 2, b.param("rows", 3), 3);
  });
  for (const auto& [name, value, fails] :
       {std::tuple{"side", 0, true}, {"rows", 8, true}, {"rows", 0, false}}) {
    Feeds feeds = fed(Photo().bytes());
    feeds[name] = Tensor(int64_t{value});
    EXPECT_EQ(!ending_of(program, feeds, true).failure.empty(), fails) << name;
    EXPECT_TRUE(runs_alike(program, feeds)) << name;
  }
}

TEST_F(FuseImages, WorksInAMapThatSkipsDamagedFiles) {
  const std::string sound = Photo().bytes();
  scratch_.write("1.jpg", sound);
  scratch_.write("2.jpg", sound.substr(0, sound.size() - 50));
  scratch_.write("3.jpg", Photo{.restart_interval = 2}.bytes());
  const Program program = computing([&](Builder& b) {
    const Var skipped = b.var(0);
    const auto prepare = [](Var path) { return random_part(load_image(path)); };
    const Stream paths = rows({list_folder(b.constant(scratch_.folder()))});
    b.for_each(paths.map(prepare, {.workers = 2, .skipped = skipped}),
               [&](Var image) { b.print("sum", {reduce_sum(cast<int64_t>(image))}); });
    return skipped;
  });
  EXPECT_EQ(to_string(ending_of(program, {}, true).results["y"]), "1");
  EXPECT_TRUE(runs_alike(program, {}));
}

}  // namespace
}  // namespace sluice::passes
