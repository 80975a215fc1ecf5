#include <gtest/gtest.h>

#include <cstdlib>

#include "sluice/program.h"
#include "support/scratch.h"

namespace sluice {
namespace {

TEST(SerializedExampleTest, EachFileIsWhatTheCppBesideItBuilds) {
#if defined(__clang__)
  GTEST_SKIP()
      << "GCC wrote the files, and Clang emits the ops of a call's arguments in another order";
#endif
  namespace fs = std::filesystem;
  const Scratch folder;
  int compared = 0;
  for (const fs::path& file : fs::directory_iterator(SLUICE_SOURCE_DIR "/programs")) {
    if (file.extension() != ".pbtxt" || !exists(fs::path(file).replace_extension(".cc"))) continue;
    const fs::path fresh = folder / file.filename().string();
    std::ostringstream command;
    command << SLUICE_EXAMPLES_DIR / file.stem() << " --save " << fresh;
    ASSERT_EQ(std::system(command.str().c_str()), 0) << command.str();
    EXPECT_TRUE(Program::load(fresh).serialize() == Program::load(file).serialize())
        << file << " is stale: build the target regenerate_programs";
    ++compared;
  }
  EXPECT_GT(compared, 0);
}

}  // namespace
}  // namespace sluice
