// The OCR example, on three models so small that their text can be drawn as coloured bars.
#include <gmock/gmock.h>

#include "support/onnx_writer.h"
#include "support/scratch.h"
#include "support/transcript.h"

namespace sluice {
namespace {

using onnx_file::Graph, onnx_file::Ints;

Graph of_images() { return Graph().input("x", Type(DType::kFloat32, {-1, 3, -1, -1})).output("y"); }

// Whatever is not white is text.
Graph detector() {
  return of_images()
      .op("ReduceMin", {"x"}, {"least"}, {{"axes", Ints{1}}})
      .op("Neg", {"least"}, {"y"});
}

// A line is upside down if it has more ink in its second quarter than in its third.
Graph classifier() {
  std::vector<float> signs(size_t{48} * 2);
  for (size_t row = 12; row < 36; ++row) signs[2 * row] = row < 24 ? 100 : -100;
  return of_images()
      .weight("signs", Tensor({48, 2}, signs))
      .op("ReduceMean", {"x"}, {"rows"}, {{"axes", Ints{1, 3}}, {"keepdims", 0}})
      .op("MatMul", {"rows", "signs"}, {"scores"})
      .op("Softmax", {"scores"}, {"y"});
}

// A column of pure blue, green or red is a letter.
Graph recogniser() {
  const Tensor colours({3, 5},
                       std::vector<float>{0, 9, -9, -9, 0, 0, -9, 9, -9, 0, 0, -9, -9, 9, 0});
  return of_images()
      .weight("colours", colours)
      .weight("bias", Tensor({5}, std::vector<float>{0, -18, -18, -18, -18}))
      .op("ReduceMin", {"x"}, {"columns"}, {{"axes", Ints{2}}, {"keepdims", 0}})
      .op("Transpose", {"columns"}, {"turned"}, {{"perm", Ints{0, 2, 1}}})
      .op("MatMul", {"turned", "colours"}, {"sums"})
      .op("Add", {"sums", "bias"}, {"scores"})
      .op("Softmax", {"scores"}, {"y"});
}

class Page {
 public:
  // Bars of "b", "g" and "r" that stand on a black line.
  Page& write(const std::string& word, int left, int top) {
    for (int y = 0; y < 12; ++y) {
      for (int x = 0; x < 12 * std::ssize(word); ++x) {
        const bool is_gap = x % 12 >= 8;
        if (is_gap && y < 8) continue;
        const int at = 3 * ((top + y) * kSide + left + x);
        for (int c = 0; c < 3; ++c)
          pixels_[at + c] = !is_gap && word[x / 12] == "bgr"[c] ? '\xff' : 0;
      }
    }
    return *this;
  }

  std::string bmp(bool upside_down = false) const {
    using wire_bytes::raw;
    std::string file = "BM" + raw(54 + 3 * kSide * kSide) + raw(0) + raw(54) + raw(40) +
                       raw(kSide) + raw(kSide) + raw(24 << 16 | 1) + std::string(24, '\0');
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) {
        const int place = upside_down ? y * kSide + kSide - 1 - x : (kSide - 1 - y) * kSide + x;
        file += pixels_.substr(size_t{3} * place, 3);
      }
    }
    return file;
  }

 private:
  static constexpr int kSide = 192;
  std::string pixels_ = std::string(size_t{3} * kSide * kSide, '\xff');
};

class OcrExampleTest : public testing::Test {
 protected:
  OcrExampleTest() {
    folder_.write("models/det.onnx", detector().model());
    folder_.write("models/fastdet.onnx", "");
    folder_.write("models/cls.onnx", classifier().model());
    folder_.write("models/rec.onnx", recogniser().model());
    folder_.write("models/keys.txt", "b\r\ng\r\nr");
    folder_.write("in/2.bmp", Page().write("rgb", 20, 20).bmp(/*upside_down=*/true));
  }

  std::string run() const {
    return transcript_of("cd '" + folder_.folder() + "' && " SLUICE_EXAMPLES_DIR "/ocr models in");
  }

  Scratch folder_;
};

TEST_F(OcrExampleTest, ItReadsLinesOfAnyWidthInOrderAndEitherWayUp) {
  Page page;
  page.write("rrgb", 10, 12).write("gb", 100, 10).write("bgrbgrbgr", 10, 50).write("ggbr", 60, 90);
  folder_.write("in/1.bmp", page.bmp());
  folder_.write("in/3.bmp", Page().bmp());
  EXPECT_EQ(run(),
            "==> in/1.bmp <==\nrrgb\ngb\nbgrbgrbgr\nggbr\n==> in/2.bmp <==\nrgb\n"
            "==> in/3.bmp <==\nexit 0");
}

TEST_F(OcrExampleTest, ADamagedImageIsNamedAndTheRestAreRead) {
  folder_.write("in/1.png", "nothing");
  EXPECT_THAT(run(),
              testing::AllOf(testing::HasSubstr("in/1.png"), testing::EndsWith("rgb\nexit 1")));
}

TEST_F(OcrExampleTest, ModelsThatDoNotBelongTogetherAreRefused) {
  folder_.write("models/keys.txt", "b\ng\n");
  EXPECT_THAT(run(), testing::HasSubstr("letters and the file's differ in number: 3 2"));
  folder_.write("models/v2_det_infer.onnx", "");
  EXPECT_EQ(run(),
            "models must have one .onnx file with the word \"det\" in its name, not 2\nexit 1");
}

}  // namespace
}  // namespace sluice
