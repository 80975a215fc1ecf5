#include "executor/snapshot/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>

#include "base/fail.h"
#include "io/file.h"

namespace sluice {
namespace {

constexpr std::string_view kSnapshotPrefix = "snapshot-";

std::string snapshot_name(uint64_t number) {
  return fmt::format("{}{:06}.sluice", kSnapshotPrefix, number);
}

std::optional<uint64_t> snapshot_number(const std::string& name) {
  if (!name.starts_with(kSnapshotPrefix)) return std::nullopt;
  const uint64_t number = std::strtoull(&name[kSnapshotPrefix.size()], nullptr, 10);
  return name == snapshot_name(number) ? std::optional(number) : std::nullopt;
}

}  // namespace

SnapshotFolder::SnapshotFolder(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (!error) descriptor_ = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ < 0 || access(folder_.c_str(), W_OK) != 0) {
    const std::string cause = error ? error.message() : std::strerror(errno);
    close(descriptor_);
    fail<InvalidInput>("{}: cannot keep snapshots there: {}", folder_.string(), cause);
  }
  // Some network file systems have no locks, which is no reason to refuse them.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(descriptor_);
    fail<InvalidInput>("{}: another run is keeping its snapshots there", folder_.string());
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder_, error)) {
    const std::string name = entry.path().filename();
    // What a run that was killed during a save left behind.
    if (snapshot_number(AtomicFile::target_of(name).value_or(""))) {
      std::filesystem::remove(entry.path(), error);
    }
    if (const std::optional<uint64_t> number = snapshot_number(name))
      files_[*number] = entry.path();
  }
}

SnapshotFolder::~SnapshotFolder() { close(descriptor_); }

void SnapshotFolder::unlock() const { flock(descriptor_, LOCK_UN); }

std::optional<SnapshotReader> SnapshotFolder::open_newest(
    const std::function<void(const std::string&)>& warn) {
  for (auto file = files_.rbegin(); file != files_.rend(); ++file) {
    try {
      SnapshotReader reader(file->second);
      last_good_ = file->first;
      return reader;
    } catch (const InvalidInput&) {
      throw;  // Unreadable, but perhaps intact: starting afresh would lose it.
    } catch (const Error& error) {
      warn(fmt::format("{}: warning: passing over a damaged snapshot: {}", file->second.string(),
                       error.what()));
    }
  }
  return std::nullopt;
}

void SnapshotFolder::write(const proto::Snapshot& header, const SnapshotData& snapshot) {
  const uint64_t number = files_.empty() ? 1 : files_.rbegin()->first + 1;
  const std::filesystem::path path = folder_ / snapshot_name(number);
  write_snapshot(path, header, snapshot);
  std::erase_if(files_, [&](const auto& old) {
    std::error_code ignored;
    return old.first != last_good_ && std::filesystem::remove(old.second, ignored);
  });
  files_[last_good_ = number] = path;
}

}  // namespace sluice
