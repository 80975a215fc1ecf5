#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "executor/snapshot/folder.h"
#include "executor/snapshot/input_files.h"
#include "executor/snapshot/output_files.h"
#include "executor/snapshot/state.h"
#include "sluice/executor.h"

namespace sluice {

// Takes one run's snapshots, and resumes it from one.
//
// To take a snapshot, it holds each block at its next safe point, and polls until all are held or
// waiting. It then captures their state without copying tensors, releases them, and writes the file
// on a blocking thread.
class Checkpointer {
 public:
  // Throws InvalidInput if the run cannot be saved, or if the folder or its snapshot is refused.
  // If it resumes, it drops the `arguments`: the snapshot has what is still needed of them.
  Checkpointer(RunState& run, const RunOptions& options, std::vector<Value>& arguments,
               const Feeds& reply_channels);

  // The seed and the time on the run's clock to begin with.
  uint64_t seed() const { return header_.seed(); }
  double elapsed_ms() const { return elapsed_ms_; }
  // Recreates the saved blocks in `made`, entry block first, in their scopes but not yet ready.
  // Makes none if the run starts afresh. Also starts the tickers and refills the host's channels.
  // If memory runs out, `made` has the blocks made so far.
  void make_saved_blocks(runtime::Worker& worker, OpenScope& root, std::vector<Block*>& made);
  // The time that remained of the sleep or timeout that a resumed block is about to restart.
  std::optional<double> take_time_left(const Block& block);
  InputFiles& input_files() { return inputs_; }
  OutputFiles& output_files() { return outputs_; }

  // Whether blocks are to stay at their next safe point.
  bool holding() const { return holding_.load(std::memory_order_relaxed); }
  // Records that a block is still making progress towards a safe point.
  void count_step_while_holding() { steps_while_holding_.fetch_add(1, std::memory_order_relaxed); }

  // Abandons the pending snapshot. For a kernel that may wait forever, and whose block could not be
  // saved afterwards either.
  void give_up(std::string reason);

  // Lets another run use the folder.
  void leave_folder() { folder_.unlock(); }

  // From any thread.
  void request_last_snapshot();
  // Whether the last snapshot has been captured. Any later work would be repeated on resuming.
  bool is_final() const { return final_.load(std::memory_order_relaxed); }
  // Once the run has ended.
  bool has_written_last() const { return has_written_last_; }
  // Does what is due, from the run's own task. Returns when to call it again.
  runtime::Time advance(runtime::Worker*& worker, OpenScope& root);

 private:
  void check_same_run(const proto::Snapshot& saved, uint64_t given_seed) const;
  // Returns why no snapshot can be taken, or an empty string if the blocks may still stop in time.
  std::string reason_to_give_up(OpenScope& root, runtime::Time now);
  std::optional<SnapshotData> capture(OpenScope& root, bool is_last);
  void deliver_again(runtime::Worker& worker);
  void release(runtime::Worker& worker, OpenScope& root);
  // Returns what to tell the user.
  std::string write(runtime::Worker*& worker, SnapshotData& snapshot);

  RunState& run_;
  const std::optional<Seconds> every_;
  proto::Snapshot header_;  // What all of the run's snapshots have in common.
  double elapsed_ms_ = 0;
  SnapshotFolder folder_;
  InputFiles inputs_;
  OutputFiles outputs_;
  SavedState saved_;

  std::mutex times_mutex_;
  std::unordered_map<const Block*, double> times_left_;
  std::atomic<bool> has_times_left_{false};

  std::mutex obstacle_mutex_;
  std::string obstacle_;  // What give_up() was told since the blocks were first held.

  std::atomic<bool> holding_{false};
  std::atomic<uint64_t> steps_while_holding_{0};
  std::atomic<bool> last_{false};
  std::atomic<bool> final_{false};
  bool has_written_last_ = false;
  std::optional<runtime::Time> due_;
  std::optional<runtime::Time> holding_since_;
  runtime::Time last_step_seen_ = 0;
  uint64_t steps_seen_ = 0;
};

}  // namespace sluice
