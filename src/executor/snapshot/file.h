// One snapshot file; proto/sluice/snapshot.proto has the format.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "program/schema.h"
#include "sluice/own/snapshot.pb.h"
#include "sluice/tensor.h"

namespace sluice {

inline constexpr uint32_t kSnapshotVersion = 1;
// The number of the resource that a closed channel or a failed kernel leaves.
inline constexpr int64_t kEmptyResource = -1;

// A snapshot in memory. Its buffers are shared with the running program, which copies one before
// it writes to it.
struct SnapshotData {
  proto::Snapshot message;
  std::vector<Tensor> buffers;
};

// The file's message is `header` merged with the snapshot's. On return the file and its name are on
// the disk. Throws Error.
void write_snapshot(const std::filesystem::path& file, const proto::Snapshot& header,
                    const SnapshotData& snapshot);

// Reads a file in pieces, so that resuming needs little more memory than the state itself.
class SnapshotReader {
 public:
  // Verifies the whole file, and reads its message. Throws InvalidInput if the file may be intact
  // but cannot be read or understood, and Error if it is damaged.
  explicit SnapshotReader(const std::filesystem::path& file);

  // Call it once. Throws Error.
  void read_buffers();

  SnapshotData data;

 private:
  void verify_checksum();
  void read_message();
  Tensor read_buffer(const proto::Snapshot::Buffer& buffer);
  Tensor read_strings(int64_t count);
  uint64_t read_number();
  void read(void* to, uint64_t bytes);
  void expect(uint64_t bytes) const;

  std::string name_;
  std::ifstream stream_;
  uint64_t left_ = 0;  // The bytes from the stream's position to the checksum.
};

}  // namespace sluice
