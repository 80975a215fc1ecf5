// Runs the fuzz targets on their seeds, which include every input that they once failed on.
#include <gtest/gtest.h>

#include "fuzz/targets.h"
#include "support/scratch.h"

namespace sluice::fuzz {
namespace {

struct Target {
  const char* name;
  void (*run)(std::string_view);
  std::optional<std::string> (*mutate)(std::string_view, uint64_t) = nullptr;
};

class FuzzTarget : public testing::TestWithParam<Target> {};

TEST_P(FuzzTarget, KeepsItsPromisesOnItsSeedsAndOnSomeChangesToThem) {
  constexpr uint64_t kChanges = 6;
  const auto [name, run, mutate] = GetParam();
  int seeds = 0;
  for (const auto& entry : std::filesystem::directory_iterator(
           SLUICE_SOURCE_DIR "/tests/fuzz/seeds/" + std::string(name))) {
    SCOPED_TRACE(entry.path());
    const std::string bytes = file_bytes(entry.path());
    EXPECT_NO_THROW(run(bytes));
    for (uint64_t i = 0; i < kChanges; ++i) {
      const std::string cut = bytes.substr(0, bytes.size() * i / kChanges);
      EXPECT_NO_THROW(run(mutate ? mutate(bytes, i).value_or(cut) : cut)) << "change " << i;
    }
    ++seeds;
  }
  EXPECT_GT(seeds, 0);
}

INSTANTIATE_TEST_SUITE_P(All, FuzzTarget,
                         testing::Values(Target{"npy", fuzz_npy}, Target{"idx", fuzz_idx},
                                         Target{"csv", fuzz_csv},
                                         Target{"safetensors", fuzz_safetensors},
                                         Target{"npz", fuzz_npz}, Target{"image", fuzz_image},
                                         Target{"text", fuzz_text},
                                         Target{"verifier", fuzz_verifier, mutate_verifier},
                                         Target{"source", fuzz_source, mutate_source},
                                         Target{"snapshot", fuzz_snapshot, mutate_snapshot},
                                         Target{"fluid", fuzz_fluid, mutate_fluid},
                                         Target{"onnx", fuzz_onnx, mutate_onnx}),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace sluice::fuzz
