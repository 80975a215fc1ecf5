// What earlier releases stored still opens and means the same. Never record a release again.
#include <gtest/gtest.h>

#include <filesystem>

#include "released/jobs_since_1_1.h"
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
  for (const Job& job : jobs_since_1_1()) stored.push_back({"1.1.0", job});
  return stored;
}

// Works in a copy of a release's folder, since resuming writes to it.
class InCopyOfRelease {
 public:
  explicit InCopyOfRelease(const std::string& release) {
    for (const std::string& folder : {release, std::string("fluid_model")}) {
      fs::copy(SLUICE_SOURCE_DIR "/tests/released/" + folder, copy_ / folder,
               fs::copy_options::recursive);
    }
    fs::current_path(copy_ / release);
  }
  ~InCopyOfRelease() { fs::current_path(outer_folder_); }

 private:
  const fs::path outer_folder_ = fs::current_path();
  const Scratch copy_;
};

class ReleasedTest : public testing::TestWithParam<Stored> {
 protected:
  static CheckpointOptions from_snapshot() {
    return {.folder = GetParam().job.name, .resume = true};
  }
  static Program stored_program() { return Program::load(stored(GetParam().job.program_file)); }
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
  const InCopyOfRelease folder_{GetParam().release};
};

TEST_P(ReleasedTest, ItsProgramGivesItsResults) {
  EXPECT_EQ(expect_stored_results(stored_program()), 1);
}

TEST_P(ReleasedTest, ItsSnapshotResumesToItsResults) {
  EXPECT_EQ(expect_stored_results(stored_program(), from_snapshot()), 0);
}

TEST_P(ReleasedTest, ItsSnapshotResumesWithoutTheOptimizer) {
  EXPECT_EQ(expect_stored_results(stored_program(), from_snapshot(), /*optimize=*/false), 0);
}

TEST_P(ReleasedTest, ItsSnapshotResumesWithoutItsProgramFileUnlessThatHasTheWeights) {
  EXPECT_THROW(saved_program(Scratch().folder()), InvalidInput);
  const auto resume = [] {
    return expect_stored_results(saved_program(GetParam().job.name), from_snapshot());
  };
  if (GetParam().job.weights_beside) {
    EXPECT_THROW(resume(), Error);
  } else {
    EXPECT_EQ(resume(), 0);
  }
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

TEST(ReleasedService, ItsSnapshotKeepsACppBlockAndWhatTheHostHadNotReceived) {
  const InCopyOfRelease folder("1.1.0");
  const std::vector<SavedChannel> saved = saved_channels(RunningSums::kFolder);
  ASSERT_EQ(saved.size(), 2);
  EXPECT_EQ(saved[0].to_run, 3);
  EXPECT_EQ(saved[1].from_run, 2);

  const RunningSums job;
  sluice::Run run = Executor().start(
      saved_program(RunningSums::kFolder).with_kernels(RunningSums::kernels()), job.feeds(),
      {.checkpoint = {.folder = RunningSums::kFolder, .resume = true}});
  job.in.send({int64_t{4}});
  job.in.close();
  run.wait();
  std::vector<int64_t> sums;
  while (const auto message = job.out.recv()) sums.push_back(message.values[0].item<int64_t>());
  EXPECT_EQ(sums, (std::vector<int64_t>{14, 30}));
}

}  // namespace
}  // namespace sluice::released
