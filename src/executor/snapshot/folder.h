#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sluice/snapshot.pb.h"
#include "sluice/tensor.h"

namespace sluice {

inline constexpr uint32_t kSnapshotVersion = 1;

// A snapshot in memory. Its buffers are shared with the running program, which copies one before
// it writes to it.
struct SnapshotData {
  proto::Snapshot message;
  std::vector<Tensor> buffers;
};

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
  // Passes over damaged ones, with a warning for each. Throws InvalidInput for a newer format.
  std::optional<SnapshotData> read_newest(const std::function<void(const std::string&)>& warn);
  // Then removes all but this one and the last that was read or written. Throws Error.
  void write(const SnapshotData& snapshot);
  // The last that was read or written.
  const std::filesystem::path& newest() const { return files_.at(last_good_); }

 private:
  const std::filesystem::path folder_;
  int descriptor_ = -1;
  std::map<uint64_t, std::filesystem::path> files_;  // By number.
  uint64_t last_good_ = 0;
};

}  // namespace sluice
