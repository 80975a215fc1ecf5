// A snapshot file taken apart, so that a test can change it and still have its checksum right.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/hash.h"
#include "program/protobuf_versions.h"
#include "program/schema.h"
#include "sluice/own/snapshot.pb.h"
#include "support/scratch.h"

namespace sluice {

inline constexpr const char* kFirstSnapshot = "snapshot-000001.sluice";

inline std::string little_endian(uint64_t number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

inline std::string without_checksum(const std::string& file) {
  return file.substr(0, file.size() - sizeof(uint64_t));
}

inline std::string with_checksum(std::string_view bytes) {
  Hasher hasher;
  hasher.add(bytes);
  return std::string(bytes) + little_endian(hasher.digest());
}

// Without the checksum.
struct SnapshotFile {
  static std::optional<SnapshotFile> parse(std::string_view bytes) {
    constexpr size_t kLead = 16;
    if (bytes.size() < kLead) return {};
    uint64_t length = 0;
    std::memcpy(&length, &bytes[kLead - sizeof(length)], sizeof(length));
    bytes.remove_prefix(kLead);
    SnapshotFile file;
    const QuietProtobuf quiet;
    if (length > bytes.size() ||
        !file.message.ParseFromString(std::string(bytes.substr(0, length)))) {
      return {};
    }
    file.buffers = bytes.substr(length);
    return file;
  }

  std::string bytes() const {
    const std::string encoded = message.SerializeAsString();
    return "sluice\x1aS" + little_endian(encoded.size()) + encoded + buffers;
  }

  proto::Snapshot message;
  std::string buffers;
};

}  // namespace sluice
