#pragma once

#include <map>
#include <mutex>
#include <string>

#include "program/schema.h"
#include "sluice/own/snapshot.pb.h"

namespace sluice {

// The files that a run has read, and their state when it read them. Thread-safe.
class InputFiles {
 public:
  // Anything but a regular file is left out.
  void add(const std::string& path);
  void forget(const std::string& path);

  void save(proto::Snapshot& snapshot) const;
  // Throws Error, naming the file, if one has changed.
  void restore(const proto::Snapshot& snapshot);

 private:
  mutable std::mutex mutex_;
  std::map<std::string, proto::Snapshot::InputFile> files_;
};

}  // namespace sluice
