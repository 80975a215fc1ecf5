#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sluice/communicator.h"
#include "sluice/error.h"
#include "sluice/program.h"
#include "sluice/stats.h"
#include "sluice/value.h"

#pragma GCC visibility push(default)
namespace sluice {

/// Values for the entry block's params. A tensor of another numeric dtype is converted when no
/// value changes, or from float to float. A run never changes the caller's copy.
using Feeds = std::map<std::string, Value, std::less<>>;

/// The entry block's results, in the order of their declaration.
class Results {
 public:
  using Entry = std::pair<std::string, Value>;

  Results() = default;
  explicit Results(std::vector<Entry> entries) : entries_(std::move(entries)) {}

  /// Throws Error, suggesting the nearest name, if there is no such result.
  const Value& operator[](std::string_view name) const;
  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

enum class LogLevel { kTrace, kDebug, kInfo, kWarning, kError, kOff };

struct ExecutorOptions {
  /// Threads that run blocks. 0 means the cores that this process may use, within its CPU quota.
  int workers = 0;
  /// The most blocking kernels that run at once, each on an ordinary thread made on demand.
  int blocking_threads = 32;
  /// Compiled programs to keep; the least recently used goes first.
  int cached_plans = 64;
  /// The most bytes that all runs together may hold in tensors, lists, channels, blocks and tables;
  /// 0 means no limit. The op that would exceed it fails. Feeds do not count, and results do.
  int64_t memory_limit = 0;
  /// Messages below this level are dropped.
  LogLevel log_level = LogLevel::kWarning;
  /// With several ranks, each run spans them all: every rank starts the same program, entry and
  /// seed, one run at a time. start() returns once all have called it, wait() once all have ended,
  /// and if either throws on one rank it throws on all. Each rank gets its own results. Ranks that
  /// share cores divide them for the default `workers`.
  Communicator communicator;
  /// If false, each op runs as written, without the optimizer. Integer results and failures are the
  /// same, and floats differ only by rounding. Snapshots resume either way.
  bool optimize = true;
  /// Compiles blocks to native code, on x86-64 with AVX2 and where the system allows that.
  /// Otherwise they are interpreted, with the same bits and failures. Snapshots resume either way.
  bool native_code = true;
  /// Receives each log message, without a final newline, instead of standard error. Any thread may
  /// call it, several at once, perhaps while the workers are paused: it must not use a Run. What it
  /// throws is dropped.
  std::function<void(LogLevel, std::string_view)> on_log;
  /// Rounds the FLOAT32 factors of matrix products and convolutions to BFLOAT16. Sums, weights and
  /// all other tensors stay FLOAT32. Where the processor has no such products, this only logs a
  /// warning. Snapshots resume either way.
  bool mixed_precision = false;
};

/// What a snapshot records about a channel between the host and the run. `to_run` and `from_run`
/// count the messages that the other side had received, since the first start. After resuming, the
/// host must send its later messages again; the run repeats its own automatically.
struct SavedChannel {
  /// A feed's name; "list[2]" for an item of a fed list; or "requests[41]" for a channel that came
  /// in the message with that number, counting from 0, and "requests[41].1" for a second in it.
  std::string name;
  Type type;
  int64_t capacity = 0;
  bool is_fed = false;
  int64_t to_run = 0;
  int64_t from_run = 0;
};

/// Snapshots of a run's whole state, from which it can resume in another process.
struct CheckpointOptions {
  /// Keeps the newest two snapshots. If this is empty, none are taken. One run uses a folder at a
  /// time.
  std::filesystem::path folder;
  /// If absent, a snapshot is taken only by Run::save_and_stop().
  std::optional<Seconds> every;
  /// Resumes from the newest complete snapshot, if there is one. If false, a folder that holds
  /// snapshots is refused.
  bool resume = false;
  /// For resuming: replacements, by SavedChannel::name, for the channels that the host had sent
  /// inside messages. A channel that is left out is treated as abandoned by the host. Fed channels
  /// are simply fed again.
  Feeds reply_channels;
  /// Called on an ordinary thread once each snapshot is on the disk. The host may then forget the
  /// messages that the counts cover.
  std::function<void(const std::vector<SavedChannel>&)> on_saved;
};

/// The host's channels in the folder's newest complete snapshot, the fed ones first and by name;
/// none if there is no snapshot. Throws InvalidInput, as when a run is using the folder.
std::vector<SavedChannel> saved_channels(const std::filesystem::path& folder);

/// The program in the folder's newest complete snapshot, without users' kernels or source lines.
/// Run it to resume after an upgrade, when the same source builds a slightly different program.
/// Throws InvalidInput.
Program saved_program(const std::filesystem::path& folder);

struct RunOptions {
  /// The block to run.
  std::string entry = "main";
  /// Random kernels are functions of this and their keys.
  uint64_t seed = 0;
  std::optional<Seconds> timeout;
  /// Receives each line of a print op, without its newline; by default it goes to standard output.
  /// Called on a worker, one call at a time. An exception fails the run.
  std::function<void(std::string_view)> on_print;
  /// Likewise receives each line of the progress kernel; by default they are dropped.
  std::function<void(std::string_view)> on_progress;

  /// Collects what Run::stats() and stats_so_far() give.
  bool stats = false;
  /// If set, the last million events are written here when the run ends, however it ends, as
  /// Chrome trace JSON.
  std::filesystem::path trace;
  /// A token from explore(): the run repeats that schedule, on one thread and in virtual time.
  std::string replay;
  CheckpointOptions checkpoint;
};

/// A run in progress. Any thread may call its methods. Destroying it cancels the run and waits for
/// its blocks to stop; from one of its own kernels or callbacks, it only cancels. It keeps the
/// workers alive, so it may outlive its Executor.
class Run {
 public:
  Run(Run&&) noexcept;
  Run& operator=(Run&&) noexcept;
  ~Run();

  /// Returns the results once all of the run's blocks have stopped. Throws RunError for the first
  /// block that failed, or Deadlock, TimedOut or Cancelled. Throws Error in a kernel or callback
  /// whose thread the run needs in order to end.
  Results wait();
  /// Returns whether the run ended within `limit`.
  bool wait_for(Seconds limit);
  /// Whether wait() will throw, as far as is known now. Once a fed channel is found closed, this
  /// tells without waiting whether the data really ended.
  bool has_failed();
  /// For poll() or epoll: readable once the run has ended. It belongs to the run: never read or
  /// close it. Throws Error if the process is out of descriptors.
  int descriptor();
  /// Calls `callback` once the run has ended, however it ends: on the thread that ends it, often a
  /// worker, or immediately if it has already ended. It may call wait() or destroy the run, but
  /// must be brief and not throw. It replaces any earlier callback. The run's destructor waits for
  /// it to return.
  void on_end(std::function<void()> callback);
  /// Tells every block to stop, and returns at once. A kernel that has begun runs to its end.
  void cancel();
  /// Takes a snapshot and then cancels, unless the run ends first; returns at once. Cancelled says
  /// whether the snapshot was saved. After the snapshot, no message passes between the run and the
  /// host: messages that the host has not yet received are withdrawn, and are sent again on
  /// resuming. Without a checkpoint folder it is the same as cancel().
  void save_and_stop();
  /// Waits for the run to end. Returns whether save_and_stop() ended it, and wrote its snapshot.
  bool was_saved();

  /// Where each block is now and what it waits for, in the form of a deadlock report. It does not
  /// wait for long kernels.
  std::string describe();
  /// Waits for the run to end, however it ends. Throws Error unless RunOptions::stats was set.
  Stats stats();
  /// The same without waiting. A kernel's time counts once it has returned.
  Stats stats_so_far();

 private:
  friend class Executor;
  struct State;
  explicit Run(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// Owns worker threads and the plans compiled so far. Any number of threads may use it at once,
/// its own kernels and callbacks among them, and executors share nothing with each other. In a
/// child of fork(), the parent's executors and runs may be destroyed, but using them throws Error.
class Executor {
 public:
  /// Throws InvalidInput for options out of range.
  explicit Executor(const ExecutorOptions& options = {});
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  ~Executor();

  /// Starts a run without waiting for it. Throws InvalidProgram or InvalidInput before anything
  /// runs.
  [[nodiscard]] Run start(const Program& program, Feeds feeds = {}, RunOptions options = {});
  /// The same as start(...).wait().
  Results run(const Program& program, Feeds feeds = {}, RunOptions options = {});

  int workers() const;
  /// How many times a program was compiled rather than found in the cache.
  int64_t compilations() const;

 private:
  friend class Run;
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace sluice
#pragma GCC visibility pop
