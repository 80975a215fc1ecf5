#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include "executor/block.h"
#include "executor/engine.h"
#include "executor/forked_channels.h"
#include "executor/ranks/own_links.h"
#include "executor/reports.h"
#include "executor/stuck.h"
#include "runtime/event.h"

namespace sluice {

class AtomicFile;
class Checkpointer;
class Exchange;
class InputFiles;
class TransportTurn;
struct StartingCall;

// One run. As a task it starts the entry block, wakes now and then to look for a timeout or a
// deadlock, and ends what is left. Cancelling this task is how every ending begins.
// Its members that concern stuck blocks are defined in deadlock_watch.cc.
class RunState final : public runtime::Task {
 public:
  // Throws InvalidInput for a wrong entry, feed or option.
  RunState(Engine& engine, std::shared_ptr<const Plan> plan, Feeds feeds, RunOptions options);
  ~RunState();

  // For the host, from any thread.
  void record_until_failure();  // Before launch().
  void launch();
  bool wait_until(runtime::Time deadline);
  bool has_ended() const { return ended_.is_set(); }
  // Once it has ended.
  Results results() const;
  std::exception_ptr failure() const;
  Stats stats() const;

  void cancel();
  void save_and_stop();
  // The first reason stands, and none does once the entry block has returned.
  void stop(runtime::Worker* worker, std::exception_ptr reason);

  // For a run on several ranks; these are defined in ranks/run_across.cc.
  // Before launch(). Throws unless every rank agrees to start.
  void join_ranks(std::unique_ptr<TransportTurn> turn);
  Exchange* exchange() const { return exchange_.get(); }
  // Unlike stop(), these count even after the entry block has returned.
  void fail_across_ranks(std::exception_ptr reason);
  void time_out_with_peer(std::string message);
  void all_ranks_ended();

  // For its blocks.
  Engine& engine() const { return engine_; }
  const Plan& plan() const { return *plan_; }
  uint64_t seed() const { return seed_; }
  double now_ms() const {
    return elapsed_before_ms_ + static_cast<double>(scheduler->now() - began_) / 1e6;
  }
  // Whether it has ended badly, so that nothing that a block still does matters.
  bool aborted() const { return aborted_.load(std::memory_order_relaxed); }
  // Whether blocks are to stay at their next safe point, for a snapshot.
  bool holding() const { return holding_.load(std::memory_order_relaxed); }
  void set_holding(bool holding) { holding_ = holding; }
  bool watched() const {
    return recorder_ || checkpointer_ || scheduler->simulated() ||
           (exchange_ && !plan_->links.empty());
  }
  Recorder* recorder() const { return recorder_.get(); }
  InputFiles* input_files() const;
  OwnLinks& own_links() { return own_links_; }
  std::optional<double> take_time_left(const Block& block) const;
  Ref<TypedChannel> make_channel(const std::shared_ptr<const ChannelOrigin>& origin,
                                 uint32_t capacity) const;
  void enlist(runtime::Worker& worker, Block& block, runtime::Scope& scope);
  void entry_returned(runtime::Worker& worker, Word* frame);
  void block_failed(runtime::Worker& worker, SiteId site, const std::exception& error);
  void print(std::string_view line);
  void progress(std::string_view line);

  void run(runtime::Worker& first) noexcept override;
  // While the world is stopped.
  std::string describe_stopped_world();
  // As find_stuck(), of all its blocks.
  std::optional<std::vector<FoundBlock>> stuck_blocks() { return stuck_among(all_blocks(blocks_)); }

  const std::weak_ptr<const StartingCall> started_by;
  alignas(64) std::atomic<int64_t> live_blocks{0};
  // Rises while blocks are still on their way to a safe point.
  std::atomic<uint64_t> steps_while_holding{0};

 private:
  enum class Stage : uint8_t { kNew, kWatching, kEnding };

  void begin(runtime::Worker& worker);
  // Returns when to look again.
  runtime::Time look(runtime::Worker*& worker);
  Block& make_entry_block(runtime::Worker& worker);
  bool forbids_solo() const { return has_host_channels_ || recorder_ || exchange_; }
  std::optional<std::vector<FoundBlock>> stuck_among(const std::vector<FoundBlock>& all) const;
  void look_for_stuck_blocks(runtime::Worker& worker);
  void report_deadlock(runtime::Worker& worker, const std::vector<FoundBlock>& all,
                       const std::vector<FoundBlock>& stuck);
  void warn_of_leaks(const std::vector<FoundBlock>& stuck);
  std::exception_ptr failure_at(SiteId site, const std::exception& error) const;
  // Returns whether this is the reason that stands.
  bool abort_with(runtime::Worker* worker, std::exception_ptr reason, bool overrides_results);
  void describe_for_peer_timeout(runtime::Worker& worker);
  void finish(runtime::Worker& worker);

  alignas(64) Engine& engine_;
  const std::shared_ptr<const Plan> plan_;
  const RunOptions options_;
  const uint32_t entry_;
  std::vector<Value> arguments_;
  // Whether the host can reach any of its channels while it runs.
  bool has_host_channels_ = false;
  std::vector<Value> fed_channels_;
  std::optional<SharingChannels> sharing_channels_;
  OwnLinks own_links_;
  std::atomic<bool> aborted_{false};
  std::atomic<bool> holding_{false};
  uint64_t seed_;
  double elapsed_before_ms_ = 0;  // In the runs that it resumes.

  std::shared_ptr<Recorder> recorder_;
  bool records_until_failure_ = false;
  std::unique_ptr<AtomicFile> trace_file_;
  std::unique_ptr<Checkpointer> checkpointer_;

  Stage stage_ = Stage::kNew;
  runtime::Select nap_;
  runtime::Time began_ = 0;
  runtime::Time deadline_ = runtime::kNever;
  runtime::Time last_search_ = 0;
  runtime::Time next_search_ = 0;
  std::optional<runtime::Time> report_by_;  // While the entry block is found stuck.
  runtime::Event ended_;

  alignas(64) runtime::Scope blocks_;

  std::mutex output_mutex_;
  mutable std::mutex ending_mutex_;
  Block* entry_block_ = nullptr;  // Until it returns or the run is aborted.
  std::optional<Results> results_;
  std::exception_ptr failure_;
  std::optional<SiteId> out_of_memory_at_;  // If failure_ could not be given its message.
  std::string peer_timeout_;

  // Last, so that its thread has ended before anything else is destroyed.
  std::unique_ptr<Exchange> exchange_;
};

}  // namespace sluice
