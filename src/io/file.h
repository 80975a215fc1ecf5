// Files as bytes. Every message begins with the file's name.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace sluice {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using FileHandle = std::unique_ptr<std::FILE, CloseFile>;

// Throws InvalidInput; for a missing file, it suggests the nearest name in the folder. It also
// refuses a regular file that is a Git LFS pointer.
FileHandle open_to_read(const std::filesystem::path& file);

// The first bytes of the pointer file that Git LFS leaves in place of an unfetched file.
inline constexpr std::string_view kLfsPointerStart = "version https://git-lfs.github.com/spec/v1";
[[noreturn]] void refuse_lfs_pointer(const std::filesystem::path& file);

// Reads pipes too. Throws InvalidInput if the file cannot be read or holds over `limit` bytes.
std::string read_file(const std::filesystem::path& file, int64_t limit);

// Replaces a file atomically: until commit(), the old one is untouched, and a failure leaves
// nothing behind. A link is followed and permissions are kept. What cannot be replaced, such as a
// pipe or a terminal, is written directly. Throws Error.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path file);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  // Once it returns, the new file survives a power cut. If only the sync of the folder fails, it
  // throws with the new file in place.
  void commit();

  // If `name` is one of this class's temporary files, returns the name of the file that it was to
  // replace (truncated if very long). A killed process leaves such temporaries behind.
  static std::optional<std::string> target_of(std::string_view name);

 private:
  [[noreturn]] void fail_with_errno() const;

  std::filesystem::path name_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;  // Empty when writing directly, and after commit().
  FileHandle stream_;
};

// Syncs the file's folder, without which a new name may not survive a power cut. Throws Error.
void sync_folder_of(const std::filesystem::path& file);

void write_file(const std::filesystem::path& file, std::string_view bytes);

// The extension in lower case, such as ".csv".
std::string lower_extension(const std::filesystem::path& file);
// Like lower_extension(), but ignores a final ".gz".
std::string content_extension(const std::filesystem::path& file);

// Without the UTF-8 byte-order mark that some editors put first.
std::string_view without_bom(std::string_view text);

}  // namespace sluice
