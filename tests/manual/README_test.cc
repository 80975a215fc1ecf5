// The examples of README.md.
#include "manual/example.h"
#include "support/images.h"
#include "support/onnx_writer.h"

namespace sluice {
namespace {

using ReadmeExample = Example;

TEST_F(ReadmeExample, TrainingFavoursTheOnlyLabel) {
  const Tensor images = Tensor::zeros(DType::kFloat32, {64, 784});
  const auto last_biases = [&](int64_t label) {
    const Tensor labels({64}, std::vector<int64_t>(64, label));
#include "README/train.inc"
    return results["weights.2.bias"].tensor();
  };
  EXPECT_GT(last_biases(3).values<float>()[3], last_biases(4).values<float>()[3]);
}

TEST_F(ReadmeExample, ThePipelineNamesEachPhotosBrightestChannel) {
  scratch.write("classifier.onnx", onnx_file::Graph()
                                       .input("images", {DType::kFloat32, {-1, 3, 224, 224}})
                                       .op("GlobalAveragePool", {"images"}, {"means"})
                                       .op("Flatten", {"means"}, {"scores"})
                                       .output("scores")
                                       .model());
  scratch.write("photos/blue.jpg", jpeg_bytes(8, 8, {0, 0, 255}));
  scratch.write("photos/red.jpg", jpeg_bytes(8, 8, {255, 0, 0}));
  testing::internal::CaptureStdout();
#include "README/classify.inc"
  EXPECT_THAT(testing::internal::GetCapturedStdout(),
              testing::EndsWith("blue.jpg\", \"photos/red.jpg\"] [2, 0]\n"));
}

}  // namespace
}  // namespace sluice
