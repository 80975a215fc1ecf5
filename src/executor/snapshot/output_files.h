#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "program/schema.h"
#include "sluice/own/snapshot.pb.h"

namespace sluice {

// The files that a run appends to. Resuming cuts each back to what the snapshot counts of it, so
// that what is written again stands there once.
//
// A snapshot cannot know of a file that is opened after it. So before the run first changes a file,
// and whenever it empties one, it leaves a note of that start in the folder of snapshots. If the
// snapshot lacks the file or knows an earlier start, the note counts in its place.
//
// Thread-safe. Failures are Errors that name the file.
class OutputFiles {
 public:
  using Mark = proto::Snapshot::OutputFile;

  enum class Start { kAfresh, kWithoutSnapshot, kFromSnapshot };

  // `run` stands for the program and its feeds. Where there is no snapshot to vouch for the notes,
  // it tells this run's from stale ones.
  OutputFiles(std::filesystem::path folder, uint64_t run, Start start);

  // Starting: restore() if there is a snapshot, check(), and cut_back() once nothing else can
  // refuse the run. Only the last changes a file, and removes the stale notes.
  void restore(const proto::Snapshot& snapshot);
  void check();
  void cut_back();

  // Comes before the file is changed.
  void add(const std::string& path, bool empties_it);

  // Notes their sizes, while every block is at rest.
  void save(proto::Snapshot& snapshot) const;
  // Puts that much of each on the disk, and completes the marks. The run may go on meanwhile.
  void make_durable(proto::Snapshot& snapshot);

 private:
  const std::filesystem::path folder_;
  const uint64_t run_;
  mutable std::mutex mutex_;
  std::map<std::string, Mark> marks_;  // What is known to be on the disk.
  std::vector<std::filesystem::path> stale_notes_;
};

}  // namespace sluice
