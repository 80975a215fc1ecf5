#include <gtest/gtest.h>

#include <cstdlib>

#include "sluice/executor.h"
#include "support/scratch.h"

namespace sluice {
namespace {

TEST(SlowSparseEmbeddingsTest, ConcurrentTrainersLearnTheClicksAndSaveEveryRow) {
  const Scratch scratch;
  std::ostringstream command;
  command << std::filesystem::path(SLUICE_EXAMPLES_DIR "/sparse_embeddings") << " --save "
          << std::filesystem::path(scratch / "program.pb");
  ASSERT_EQ(std::system(command.str().c_str()), 0);
  const Program program = Program::load(scratch / "program.pb");
  Executor executor({.workers = 2});

  const Results trained = executor.run(program, {{"shards", 3}, {"table", scratch / "rows.txt"}});
  EXPECT_GT(trained["accuracy"].item<float>(), 0.97);
  EXPECT_EQ(trained["rows"].item<int64_t>(), 500);
  EXPECT_EQ(std::ranges::count(file_bytes(scratch / "rows.txt"), '\n'), 500);
  EXPECT_LT(executor.run(program, {{"steps", 0}})["accuracy"].item<float>(), 0.6);
}

}  // namespace
}  // namespace sluice
