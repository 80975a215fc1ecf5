// ONNX's own tests, from Debian's libonnx-testdata. Each must give its results, or be refused.
#include <filesystem>
#include <regex>

#include "onnx/import.h"
#include "onnx/support.h"
#include "tensor/type_rules.h"

namespace sluice::onnx_file {
namespace {

namespace fs = std::filesystem;

Tensor stored_tensor(const fs::path& file) {
  const onnx::Model model(Graph().add(5, file_bytes(file)).model(), std::nullopt);
  return model.tensor(model.graph().initializer(0));
}

testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected) {
  if (actual == expected) return testing::AssertionSuccess();
  if (actual.dtype() != expected.dtype() || !is_float(expected.dtype()) ||
      actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << typed_text(actual) << " is not " << typed_text(expected);
  }
  const double tolerance = element_bytes(expected.dtype()) == 2 ? 1e-2 : 1e-3;
  const std::vector<double> got = as_doubles(actual), wanted = as_doubles(expected);
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (std::abs(got[i] - wanted[i]) <= 1e-5 + tolerance * std::abs(wanted[i])) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

struct Suite {
  const char* folder;
  int least_passed;
};

class OnnxStandardTest : public OnnxTest, public testing::WithParamInterface<Suite> {
 protected:
  // Returns false if it is refused, or has lists among its ports.
  bool check(const fs::path& test) {
    std::optional<Program> program;
    try {
      program = import_onnx(test / "model.onnx");
    } catch (const InvalidInput& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("does not support"));
      return false;
    }
    const std::vector<Program::Variable> params = program->params(), results = program->results();
    const auto is_list = [](const Program::Variable& port) { return !port.type.is_tensor(); };
    if (std::ranges::any_of(params, is_list) || std::ranges::any_of(results, is_list)) return false;
    const auto stored = [&](const std::string& kind, size_t i) {
      return stored_tensor(test / "test_data_set_0" / (kind + "_" + std::to_string(i) + ".pb"));
    };
    Feeds feeds;
    for (size_t i = 0; i < params.size(); ++i) feeds[params[i].name] = stored("input", i);
    const Results given = executor_.run(*program, feeds);
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_TRUE(agrees(given[results[i].name].tensor(), stored("output", i))) << "output " << i;
    }
    return true;
  }
};

TEST_P(OnnxStandardTest, NoneIsWrongAndMostAreSupported) {
  const fs::path folder = fs::path("/usr/share/libonnx-testdata/data") / GetParam().folder;
  if (!exists(folder)) GTEST_SKIP() << "it needs Debian's libonnx-testdata";
  const std::regex left_out(
      "bernoulli|training_dropout(?!_zero)"          // Random.
      "|BFLOAT16"                                    // Stored as UINT16.
      "|loop13_seq"                                  // A list of the wrong rank.
      "|downsample_scales.*align_corners"            // Runtimes disagree on the corners.
      "|qlinearmatmul_.D_int8"                       // The data wraps where the standard saturates.
      "|dilations_large.*pad_is_1_ceil_mode_is_T");  // The data was wrong until ONNX 1.18.
  int passed = 0;
  for (const fs::path& test : fs::directory_iterator(folder)) {
    if (!exists(test / "model.onnx") || std::regex_search(test.filename().string(), left_out))
      continue;
    SCOPED_TRACE(test);
    if (test.filename() == "test_affine_grid_3d_align_corners_expanded") {
      // The branches of one of its Ifs give different ranks, which shows only as it runs.
      EXPECT_THROW(check(test), RunError);
      continue;
    }
    EXPECT_NO_THROW(passed += check(test) ? 1 : 0);
  }
  EXPECT_GE(passed, GetParam().least_passed);
}

INSTANTIATE_TEST_SUITE_P(All, OnnxStandardTest,
                         testing::Values(Suite{"node", 834}, Suite{"pytorch-converted", 69},
                                         Suite{"pytorch-operator", 28}, Suite{"simple", 15}),
                         [](const auto& info) {
                           return std::regex_replace(info.param.folder, std::regex("-"), "_");
                         });

}  // namespace
}  // namespace sluice::onnx_file
