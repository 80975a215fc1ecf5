#include "executor/snapshot/input_files.h"

#include <sys/stat.h>

#include <optional>
#include <vector>

#include "base/fail.h"
#include "base/hash.h"
#include "io/file.h"

namespace sluice {
namespace {

using SavedFile = proto::Snapshot::InputFile;

std::optional<SavedFile> look_at_file(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  SavedFile file;
  file.set_path(path);
  file.set_size(status.st_size);
  file.set_modified_ns(status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec);
  return file;
}

uint64_t file_digest(const std::string& path) {
  const FileHandle file = open_to_read(path);
  Hasher hasher;
  std::vector<char> buffer(size_t{1} << 16);
  while (std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    hasher.add({buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get())});
  }
  return hasher.digest();
}

// A relative path stays relative, so that a job's folder can be moved.
std::string file_key(const std::string& path) {
  return std::filesystem::path(path).lexically_normal();
}

}  // namespace

void InputFiles::add(const std::string& path) {
  // The digest accepts a copy with a new modification time. A huge file is not worth reading twice.
  constexpr uint64_t kLargestDigested = uint64_t{256} << 20;
  const std::string key = file_key(path);
  {
    const std::lock_guard lock(mutex_);
    if (files_.contains(key)) return;
  }
  std::optional<SavedFile> file = look_at_file(key);
  if (!file) return;
  if (file->size() <= kLargestDigested) file->set_digest(file_digest(key));
  const std::lock_guard lock(mutex_);
  files_.emplace(key, std::move(*file));
}

void InputFiles::forget(const std::string& path) {
  const std::lock_guard lock(mutex_);
  files_.erase(file_key(path));
}

void InputFiles::save(proto::Snapshot& snapshot) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [path, file] : files_) *snapshot.add_inputs() = file;
}

void InputFiles::restore(const proto::Snapshot& snapshot) {
  const std::lock_guard lock(mutex_);
  for (const SavedFile& then : snapshot.inputs()) {
    const std::optional<SavedFile> now = look_at_file(then.path());
    if (!now) fail("its input file {} is gone", then.path());
    const bool same = now->size() == then.size() &&
                      (then.has_digest() ? file_digest(then.path()) == then.digest()
                                         : now->modified_ns() == then.modified_ns());
    if (!same) fail("its input file {} has changed", then.path());
    files_.emplace(then.path(), then);
  }
}

}  // namespace sluice
