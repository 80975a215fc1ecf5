// The examples that train a transformer and fine-tune a ResNet.
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <random>

#include "sluice/executor.h"
#include "sluice/tensor_files.h"
#include "support/scratch.h"

namespace sluice {
namespace {

Program saved_example(const std::string& name, const Scratch& folder) {
  const std::string file = folder / "example.pb";
  EXPECT_EQ(std::system(("'" SLUICE_EXAMPLES_DIR "/" + name + "' --save '" + file + "'").c_str()),
            0);
  return Program::load(file);
}

TEST(SlowLearningExamplesTest, TheGptLearnsAPhraseAndRepeatsItPastItsContext) {
  const Scratch folder;
  const std::string phrase = "a naïve cat. ";
  std::string text, written;
  for (int i = 0; i < 100; ++i) text += phrase;
  const Results results = Executor({.workers = 2})
                              .run(saved_example("char_gpt", folder),
                                   {{"text", folder.write("book.txt", text)},
                                    {"steps", 100},
                                    {"batch", 2},
                                    {"prompt", "a n"},
                                    {"length", 88},
                                    {"temperature", 0.1}},
                                   {.on_print = [&](std::string_view line) { written += line; }});
  EXPECT_LT(results["loss"].item<float>(), 0.2);
  EXPECT_THAT(written, testing::HasSubstr(text.substr(0, 7 * phrase.size())));
}

// A BMP file of 4 by 2 pixels, each of these three bytes.
std::string plain_bitmap(char blue, char green, char red) {
  std::string bytes = "BM";
  for (const int field : {78, 0, 54, 40, 4, 2, 1 | 24 << 16, 0, 24, 0, 0, 0, 0}) {
    for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(field >> shift);
  }
  for (int pixel = 0; pixel < 8; ++pixel) bytes += {blue, green, red};
  return bytes;
}

// Stands in for the published weights: random filters that keep their inputs' scale.
NamedTensors made_up_resnet(const Program& program) {
  std::mt19937 random(1);
  NamedTensors weights;
  for (const Program::Variable& result : program.results()) {
    if (!result.name.starts_with("weights.") || result.name.starts_with("weights.fc")) continue;
    const Shape& shape = result.type.shape();
    Tensor tensor = Tensor::zeros(result.type.dtype(), shape);
    if (shape.rank() == 4) {
      const double bound = std::sqrt(3.0 * shape[0] / shape.count());
      for (float& value : tensor.mutable_values<float>()) value = bound * (random() / 0x1p31 - 1);
    } else if (result.name.ends_with("weight") || result.name.ends_with("var")) {
      std::ranges::fill(tensor.mutable_values<float>(), 1);
    }
    weights.emplace_back(result.name.substr(result.name.find('.') + 1), tensor);
  }
  return weights;
}

TEST(SlowLearningExamplesTest, FineTuningLearnsAndRefusesAFileThatLacksAWeight) {
  const Scratch folder;
  for (char i = 0; i < 10; ++i) {
    const std::string name = std::to_string(i) + ".bmp";
    folder.write("photos/red/" + name, plain_bitmap(10, i, 120));
    folder.write("photos/blue/" + name, plain_bitmap(120, i, 10));
  }
  const Program program = saved_example("fine_tune", folder);
  NamedTensors weights = made_up_resnet(program);
  const auto run = [&] {
    save_group(folder / "resnet.safetensors", weights);
    return Executor({.workers = 2})
        .run(program, {{"pretrained", folder / "resnet.safetensors"},
                       {"data", folder / "photos"},
                       {"side", 16},
                       {"batch", 8}});
  };
  const Results results = run();
  EXPECT_EQ(results["accuracy"].item<double>(), 1);
  for (const auto& [name, tensor] : weights) {
    const bool is_trained =
        name.starts_with("layer4") && (name.ends_with("weight") || name.ends_with("bias"));
    EXPECT_EQ(results["weights." + name].tensor() != tensor, is_trained) << name;
  }
  weights.erase(weights.begin());
  EXPECT_THAT(run,
              testing::ThrowsMessage<RunError>(testing::HasSubstr(R"(lacks ["conv1.weight"])")));
}

}  // namespace
}  // namespace sluice
