#include "support/folder_sync.h"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's name is reserved.
extern "C" int fsync(int descriptor) {
  struct stat status{};
  if (sluice::on_folder_sync && ::fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode)) {
    errno = sluice::on_folder_sync();
    return errno == 0 ? 0 : -1;
  }
  return static_cast<int>(::syscall(SYS_fsync, descriptor));
}
