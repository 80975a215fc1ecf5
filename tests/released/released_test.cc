// What earlier releases stored still opens and means the same. Never record a release again.
#include <gtest/gtest.h>

#include <filesystem>

#include "released/jobs.h"
#include "support/near.h"
#include "support/scratch.h"

namespace sluice::released {
namespace {

namespace fs = std::filesystem;

struct Stored {
  std::string release;
  Job job;
};

std::vector<Stored> stored_jobs() {
  std::vector<Stored> stored;
  for (const Job& job : jobs()) stored.push_back({"1.0.0", job});
  return stored;
}

class ReleasedTest : public testing::TestWithParam<Stored> {
 protected:
  ReleasedTest() { fs::current_path(SLUICE_SOURCE_DIR "/tests/released/" + GetParam().release); }
  void TearDown() override { fs::current_path(outer_folder_); }

  static fs::path stored(const std::string& file) { return fs::path(GetParam().job.name) / file; }

  // Returns how often the job said that it was halfway.
  static int expect_stored_results(const Program& program, const CheckpointOptions& from = {},
                                   bool optimize = true) {
    // Another processor, or a faster kernel, may add floats in another order.
    constexpr double kTolerance = 1e-3;
    int lines = 0;
    const Results results = Executor({.workers = 2, .optimize = optimize})
                                .run(program, {},
                                     {.seed = kSeed,
                                      .on_print = [&](std::string_view) { ++lines; },
                                      .checkpoint = from});
    const NamedTensors expected = load_group(stored("results.safetensors"));
    EXPECT_EQ(results.size(), expected.size());
    for (const auto& [name, tensor] : expected) {
      const bool exact = tensor.dtype() == DType::kInt64;
      EXPECT_TRUE(is_near(results[name].tensor(), tensor, exact ? 0 : kTolerance)) << name;
    }
    return lines;
  }

 private:
  const fs::path outer_folder_ = fs::current_path();
};

TEST_P(ReleasedTest, ItsProgramGivesItsResults) {
  EXPECT_EQ(expect_stored_results(Program::load(stored(GetParam().job.program_file))), 1);
}

TEST_P(ReleasedTest, ItsSnapshotResumesToItsResults) {
  const Scratch folder;
  fs::copy(stored("snapshot-000001.sluice"), folder.folder());
  EXPECT_EQ(expect_stored_results(Program::load(stored(GetParam().job.program_file)),
                                  {.folder = folder.folder(), .resume = true}),
            0);
}

TEST_P(ReleasedTest, ItsSnapshotResumesWithoutTheOptimizer) {
  const Scratch folder;
  fs::copy(stored("snapshot-000001.sluice"), folder.folder());
  EXPECT_EQ(expect_stored_results(Program::load(stored(GetParam().job.program_file)),
                                  {.folder = folder.folder(), .resume = true}, /*optimize=*/false),
            0);
}

TEST_P(ReleasedTest, ItsSnapshotResumesWithoutItsProgramFile) {
  const Scratch folder;
  EXPECT_THROW(saved_program(folder.folder()), InvalidInput);
  fs::copy(stored("snapshot-000001.sluice"), folder.folder());
  EXPECT_EQ(expect_stored_results(saved_program(folder.folder()),
                                  {.folder = folder.folder(), .resume = true}),
            0);
}

TEST_P(ReleasedTest, ItsSourceBuildsAProgramWithTheSameResults) {
  EXPECT_EQ(expect_stored_results(GetParam().job.build()), 1);
}

INSTANTIATE_TEST_SUITE_P(Jobs, ReleasedTest, testing::ValuesIn(stored_jobs()),
                         [](const auto& test) {
                           std::string name = test.param.job.name + "_" + test.param.release;
                           std::ranges::replace(name, '.', '_');
                           return name;
                         });

}  // namespace
}  // namespace sluice::released
