#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "executor/snapshot/file.h"

namespace sluice {

// The folder of one run's snapshots, which it keeps other runs out of.
class SnapshotFolder {
 public:
  // Makes it if need be. Throws InvalidInput.
  explicit SnapshotFolder(std::filesystem::path folder);
  SnapshotFolder(const SnapshotFolder&) = delete;
  SnapshotFolder& operator=(const SnapshotFolder&) = delete;
  ~SnapshotFolder();

  void unlock() const;
  bool empty() const { return files_.empty(); }
  // Skips damaged snapshots, with a warning for each. Throws InvalidInput for a newer format.
  std::optional<SnapshotReader> open_newest(const std::function<void(const std::string&)>& warn);
  // Like write_snapshot(). On success, removes all older snapshots except the last one that was
  // read or written.
  void write(const proto::Snapshot& header, const SnapshotData& snapshot);
  // The last that was read or written.
  const std::filesystem::path& newest() const { return files_.at(last_good_); }

 private:
  const std::filesystem::path folder_;
  int descriptor_ = -1;
  std::map<uint64_t, std::filesystem::path> files_;  // By number.
  uint64_t last_good_ = 0;
};

}  // namespace sluice
