#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "program/schema.h"
#include "sluice/own/snapshot.pb.h"

namespace sluice {

// The files that a run appends to. Resuming truncates each to its size in the snapshot, so that
// repeated output appears only once.
//
// A snapshot cannot know of a file that is opened later. So before the run first changes a file,
// and whenever it empties one, it writes a note of the starting point to the snapshot folder. The
// note takes precedence if the snapshot lacks the file or has an earlier starting point.
//
// Thread-safe. Failures are Errors that name the file.
class OutputFiles {
 public:
  using Mark = proto::Snapshot::OutputFile;

  enum class Start { kAfresh, kWithoutSnapshot, kFromSnapshot };

  // `run` identifies the program and its feeds. Without a snapshot, it distinguishes this run's
  // notes from stale ones.
  OutputFiles(std::filesystem::path folder, uint64_t run, Start start);

  // At startup, call restore() if there is a snapshot, then check(), then cut_back() once nothing
  // else can refuse the run. Only cut_back() changes files and removes the stale notes.
  void restore(const proto::Snapshot& snapshot);
  void check();
  void cut_back();

  // Call before changing the file.
  void add(const std::string& path, bool empties_it);

  // Notes their sizes, while every block is at rest.
  void save(proto::Snapshot& snapshot) const;
  // Syncs each file up to its saved size, and completes the marks. The run may continue meanwhile.
  void make_durable(proto::Snapshot& snapshot);

 private:
  const std::filesystem::path folder_;
  const uint64_t run_;
  mutable std::mutex mutex_;
  std::map<std::string, Mark> marks_;  // What is known to be on the disk.
  std::vector<std::filesystem::path> stale_notes_;
};

}  // namespace sluice
