// What AtomicFile asks of the disk, seen through an fsync that takes the place of the C library's.
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <functional>

#include "io/file.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace {

// If set, gives the errno of a folder's fsync, or 0.
std::function<int()> on_folder_sync;

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's name is reserved.
extern "C" int fsync(int descriptor) {
  struct stat status{};
  if (on_folder_sync && ::fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode)) {
    errno = on_folder_sync();
    return errno == 0 ? 0 : -1;
  }
  return static_cast<int>(::syscall(SYS_fsync, descriptor));
}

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
