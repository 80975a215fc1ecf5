#include "io/appended_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <mutex>
#include <shared_mutex>
#include <system_error>
#include <tuple>

#include "base/fail.h"
#include "base/text.h"
#include "io/file.h"

namespace sluice {
namespace {

constexpr int kMillisecondsBetweenLooks = 50;

// A file grows page by page during a write, and so may seem to end within a line. Writes take this
// lock shared; checking a file's last byte takes it exclusively.
std::shared_mutex& writes_under_way() {
  static std::shared_mutex mutex;
  return mutex;
}

}  // namespace

AppendedFile::AppendedFile(std::string path, IfMissing if_missing, const Poll& poll)
    : path_(std::move(path)) {
  if (path_.empty() || path_.find('\0') != path_.npos) {
    fail("{} is not a file's name", quote(path_));
  }
  const int flags = O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC |
                    (if_missing == IfMissing::kCreate ? O_CREAT : 0);
  while ((descriptor_ = ::open(path_.c_str(), flags, 0666)) < 0) {
    const int error = errno;
    std::error_code ignored;
    if (error != ENXIO || !poll || !std::filesystem::is_fifo(path_, ignored)) refuse(error);
    poll();
    ::poll(nullptr, 0, kMillisecondsBetweenLooks);
  }
  struct stat status{};
  is_regular_ = ::fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode);
}

AppendedFile::~AppendedFile() { ::close(descriptor_); }

void AppendedFile::make_empty() {
  if (is_regular_ && ::ftruncate(descriptor_, 0) != 0) refuse(errno);
}

void AppendedFile::end_last_line() {
  // An unreadable file is assumed to end with a newline.
  const FileHandle file(is_regular_ ? std::fopen(path_.c_str(), "rbe") : nullptr);
  if (!file) return;
  const std::unique_lock alone(writes_under_way());
  if (::fseeko(file.get(), -1, SEEK_END) != 0) return;
  if (const int last = std::fgetc(file.get()); last != '\n' && last != EOF) write_all("\n", {});
}

void AppendedFile::write(std::string_view bytes, const Poll& poll) {
  std::shared_lock writing(writes_under_way(), std::defer_lock);
  if (is_regular_) writing.lock();
  write_all(bytes, poll);
}

void AppendedFile::write_all(std::string_view bytes, const Poll& poll) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t written = ::write(descriptor_, bytes.data() + done, bytes.size() - done);
    const int error = errno;
    if (written >= 0) {
      done += written;
    } else if (error == EAGAIN) {
      if (poll) poll();
      pollfd writable{.fd = descriptor_, .events = POLLOUT};
      ::poll(&writable, 1, kMillisecondsBetweenLooks);
    } else if (error != EINTR) {
      take_back(done);
      refuse(error);
    }
  }
}

// Removes the last `bytes` written, unless someone else has written after them.
void AppendedFile::take_back(size_t bytes) const {
  struct stat status{};
  if (bytes == 0 || !is_regular_ || ::fstat(descriptor_, &status) != 0) return;
  if (::lseek(descriptor_, 0, SEEK_CUR) != status.st_size) return;
  std::ignore = ::ftruncate(descriptor_, status.st_size - static_cast<off_t>(bytes));
}

void AppendedFile::sync() {
  if (!is_regular_) return;
  if (::fsync(descriptor_) != 0) refuse(errno);
  sync_folder_of(path_);
}

void AppendedFile::refuse(int error) const {
  fail("{}: cannot write: {}", path_, std::generic_category().message(error));
}

}  // namespace sluice
