#include "io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <vector>

#include "base/fail.h"
#include "base/text.h"
#include "io/utf8.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

// A temporary is named ".TARGET.sluice-" and then this many hexadecimal digits.
constexpr std::string_view kTemporaryMark = ".sluice-";
constexpr size_t kTemporaryDigits = 8;

std::string suggest_neighbour(const fs::path& file) {
  constexpr size_t kMostCompared = 1000;
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(file.has_parent_path() ? file.parent_path() : ".", error);
       entry != fs::directory_iterator() && names.size() < kMostCompared; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return suggest(file.filename().string(), names);
}

[[noreturn]] void fail_to_read(const fs::path& file, int error) {
  fail<InvalidInput>("{}: cannot read: {}{}", file.string(), std::generic_category().message(error),
                     error == ENOENT ? suggest_neighbour(file) : "");
}

// Unlike fs::canonical, this also follows a link to a file that does not exist yet.
fs::path follow_links(fs::path file) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int i = 0; i < kMostLinks && fs::is_symlink(file, error); ++i) {
    file = file.parent_path() / fs::read_symlink(file, error);
  }
  return file;
}

// The OS would truncate the name at the NUL, and so use another file.
bool has_nul(const fs::path& file) { return file.native().find('\0') != std::string::npos; }

// Checks only regular files, since reading from anything else would consume its bytes.
bool is_lfs_pointer(int descriptor) {
  constexpr off_t kLargestPointer = 1024;
  struct stat status{};
  if (::fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return false;
  std::string start(kLfsPointerStart.size(), '\0');
  return status.st_size <= kLargestPointer &&
         ::pread(descriptor, start.data(), start.size(), 0) > 0 && start == kLfsPointerStart;
}

}  // namespace

void refuse_lfs_pointer(const fs::path& file) {
  fail<InvalidInput>("{}: this is a Git LFS pointer, not the file itself; run `git lfs pull`",
                     file.string());
}

FileHandle open_to_read(const fs::path& file) {
  if (file.empty() || has_nul(file)) {
    fail<InvalidInput>("{} is not a file's name", quote(file.native()));
  }
  std::error_code ignored;
  if (fs::is_directory(file, ignored)) fail_to_read(file, EISDIR);
  FileHandle stream(std::fopen(file.c_str(), "rbe"));
  if (!stream) fail_to_read(file, errno);
  if (is_lfs_pointer(::fileno(stream.get()))) refuse_lfs_pointer(file);
  return stream;
}

std::string read_file(const fs::path& file, int64_t limit) {
  const FileHandle stream = open_to_read(file);
  auto check_size = [&](uintmax_t size) {
    if (size <= static_cast<uintmax_t>(limit)) return;
    fail<InvalidInput>("{}: larger than the limit of {} MiB", file.string(), limit >> 20);
  };
  std::error_code no_size;
  const uintmax_t expected = fs::file_size(file, no_size);
  if (!no_size) check_size(expected);
  constexpr size_t kPiece = 1 << 16;
  std::string bytes;
  for (size_t piece = no_size ? kPiece : expected + 1; std::feof(stream.get()) == 0;
       piece = kPiece) {
    const size_t start = bytes.size();
    bytes.resize(start + piece);
    bytes.resize(start + std::fread(bytes.data() + start, 1, piece, stream.get()));
    if (std::ferror(stream.get()) != 0) fail_to_read(file, errno);
    check_size(bytes.size());
  }
  if (no_size && bytes.starts_with(kLfsPointerStart)) refuse_lfs_pointer(file);
  return bytes;
}

AtomicFile::AtomicFile(fs::path file) : name_(std::move(file)) {
  if (name_.empty() || has_nul(name_)) fail("{} is not a file's name", quote(name_.native()));
  std::error_code ignored;
  const fs::file_status old = fs::status(name_, ignored);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    stream_.reset(std::fopen(name_.c_str(), "wbe"));
    if (!stream_) fail_with_errno();
    return;
  }
  // Renaming asks only for the folder's permission, and would replace a write-protected file.
  if (fs::exists(old) && ::access(name_.c_str(), W_OK) != 0) fail_with_errno();
  target_ = follow_links(name_);
  constexpr size_t kRoomInName = 128;
  temporary_ = target_.parent_path() /
               fmt::format(".{}{}{:0{}x}", target_.filename().native().substr(0, kRoomInName),
                           kTemporaryMark, std::random_device()(), kTemporaryDigits);
  stream_.reset(std::fopen(temporary_.c_str(), "wbxe"));
  if (!stream_) fail_with_errno();
  if (fs::exists(old)) fs::permissions(temporary_, old.permissions(), ignored);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) != bytes.size()) fail_with_errno();
}

void AtomicFile::commit() {
  if (std::fflush(stream_.get()) != 0) fail_with_errno();
  if (temporary_.empty()) return;
  // Without the sync, a power cut could leave the new name on an empty file.
  if (::fsync(::fileno(stream_.get())) != 0) fail_with_errno();
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_with_errno();
  temporary_.clear();
  sync_folder_of(name_);
}

// A folder that is writable but not readable cannot be synced, nor can folders on some file
// systems. Neither case is an error.
void sync_folder_of(const fs::path& file) {
  const fs::path target = follow_links(file);
  const fs::path folder = target.has_parent_path() ? target.parent_path() : ".";
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0 && errno == EACCES) return;
  const int error = descriptor < 0 || ::fsync(descriptor) != 0 ? errno : 0;
  if (descriptor >= 0) ::close(descriptor);
  if (error == 0 || error == EINVAL) return;
  fail("{}: written, but its folder cannot be synced: {}", file.string(),
       std::generic_category().message(error));
}

std::optional<std::string> AtomicFile::target_of(std::string_view name) {
  const size_t mark = name.rfind(kTemporaryMark);
  const bool is_temporary = name.starts_with('.') && mark != name.npos && mark > 0 &&
                            name.size() == mark + kTemporaryMark.size() + kTemporaryDigits;
  return is_temporary ? std::optional<std::string>(name.substr(1, mark - 1)) : std::nullopt;
}

void AtomicFile::fail_with_errno() const {
  const int error = errno;
  fail("{}: cannot write: {}", name_.string(), std::generic_category().message(error));
}

void write_file(const fs::path& file, std::string_view bytes) {
  AtomicFile out(file);
  out.write(bytes);
  out.commit();
}

std::string lower_extension(const fs::path& file) { return lower_case(file.extension().native()); }

std::string content_extension(const fs::path& file) {
  return lower_extension(lower_extension(file) == ".gz" ? file.stem() : file);
}

std::string_view without_bom(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

}  // namespace sluice
