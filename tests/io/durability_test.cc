// What AtomicFile asks of the disk.
#include <cerrno>

#include "io/file.h"
#include "support/folder_sync.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice {
namespace {

TEST(AtomicFile, CommitSyncsTheFolderAfterTheRenameAndReportsAFailure) {
  const Scratch scratch;
  auto written = [&](int error) {
    const std::string file = scratch.write("a", "old");
    std::string at_sync;
    on_folder_sync = [&] {
      at_sync = file_bytes(file);
      return error;
    };
    const std::string outcome = outcome_of([&] { write_file(file, "new"); });
    on_folder_sync = nullptr;
    return at_sync + ", " + outcome;
  };
  EXPECT_EQ(written(0), "new, ok");
  EXPECT_EQ(written(EINVAL), "new, ok");
  EXPECT_TRUE(says(written(EIO), "a: written, but its folder cannot be synced: Input/output"));
}

}  // namespace
}  // namespace sluice
