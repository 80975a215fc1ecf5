#pragma once

#include <memory>
#include <vector>

#include "executor/block.h"
#include "executor/deadlock_watch.h"
#include "executor/engine.h"
#include "executor/host/abandoned.h"
#include "executor/host/host_channels.h"
#include "executor/items_in_hand.h"
#include "executor/local_origins.h"
#include "executor/ranks/own_links.h"
#include "executor/recording.h"
#include "executor/run_ending.h"
#include "executor/run_output.h"
#include "executor/snapshot/checkpointer.h"
#include "executor/tickers.h"

namespace sluice {

class Exchange;
class TransportTurn;
struct StartingCall;

// One run: its blocks, and the parts that watch and serve them. As a task it starts the entry
// block, wakes periodically to advance those parts, and stops the remaining blocks when cancelled.
class RunState final : public runtime::Task {
 public:
  // Throws InvalidInput for a wrong entry, feed or option.
  RunState(Engine& engine, std::shared_ptr<const Plan> plan, Feeds feeds, RunOptions options);
  ~RunState();

  // For the host, from any thread. join_ranks() comes first, and throws unless every rank agrees to
  // start.
  void join_ranks(std::unique_ptr<TransportTurn> turn);
  void launch();
  void cancel();
  void save_and_stop();

  Engine& engine() const { return engine_; }
  const Plan& plan() const { return *plan_; }
  const RunOptions& options() const { return options_; }
  uint64_t seed() const { return seed_; }
  double now_ms() const {
    return elapsed_before_ms_ + static_cast<double>(scheduler->now() - began_) / 1e6;
  }

  // In a simulation: how many other blocks were alive when the entry block returned.
  int64_t blocks_at_return() const { return blocks_at_return_; }

  // Its parts. A pointer is null in a run that has no such part.
  RunEnding& ending() { return ending_; }
  const RunEnding& ending() const { return ending_; }
  RunOutput& output() { return output_; }
  Recording& recording() { return recording_; }
  Recorder* recorder() const { return recording_.recorder(); }
  HostChannels& host_channels() { return host_channels_; }
  std::atomic<bool> has_taken_standard_input{false};
  Tickers& tickers() { return tickers_; }
  DeadlockWatch& deadlock_watch() { return deadlock_watch_; }
  LocalOrigins& origins() { return origins_; }
  ItemsInHand& items_in_hand() { return items_in_hand_; }
  OwnLinks& own_links() { return own_links_; }
  Checkpointer* checkpointer() const { return checkpointer_.get(); }
  Exchange* exchange() const { return exchange_.get(); }

  // For its blocks.
  bool aborted() const { return ending_.aborted(); }
  bool holding() const { return checkpointer_ && checkpointer_->holding(); }
  // Whether any part needs to see each safe point.
  bool watched() const {
    return recorder() != nullptr || checkpointer_ || scheduler->simulated() ||
           (exchange_ && !plan_->links.empty());
  }
  Ref<TypedChannel> make_channel(const std::shared_ptr<const ChannelOrigin>& origin,
                                 uint32_t capacity) const;
  // Returns false if it was closed already.
  bool close(runtime::Worker& worker, TypedChannel& channel);
  // Makes the run's task advance its parts soon.
  void nudge(runtime::Worker& worker);
  void enlist(runtime::Worker& worker, Block& block, runtime::Scope& scope);
  void entry_returned(runtime::Worker& worker, Word* frame);

  void run(runtime::Worker& first) noexcept override;
  // While the world is stopped.
  std::vector<FoundBlock> blocks() { return all_blocks(blocks_); }
  std::string describe_stopped_world();

  const std::weak_ptr<const StartingCall> started_by;
  alignas(64) runtime::BatchedCount live_blocks{scheduler->workers()};

 private:
  enum class Stage : uint8_t { kNew, kWatching, kEnding };

  void begin(runtime::Worker& worker);
  Block& make_entry_block(runtime::Worker& worker);
  // Returns when to look again.
  runtime::Time look(runtime::Worker*& worker);
  // The message, followed by where the blocks are. The world is stopped.
  std::exception_ptr timed_out(const std::string& message);
  bool is_served_by_threads() const { return host_channels_.any() || exchange_; }
  void finish(runtime::Worker& worker);

  alignas(64) Engine& engine_;
  const std::shared_ptr<const Plan> plan_;
  Feeds reply_channels_;  // Taken out of the options, which would keep them held.
  const RunOptions options_;
  const uint32_t entry_;
  std::vector<Value> arguments_;
  uint64_t seed_;
  double elapsed_before_ms_ = 0;  // Time spent before the snapshot, if resumed.

  HostChannels host_channels_;
  AbandonedWatch abandoned_watch_{*this};
  Tickers tickers_{*this};
  OwnLinks own_links_;
  ItemsInHand items_in_hand_;
  LocalOrigins origins_{plan_->channels, scheduler->workers()};
  Recording recording_;
  RunEnding ending_{*this, *plan_, recording_};
  RunOutput output_{*this};
  DeadlockWatch deadlock_watch_{*this};
  std::unique_ptr<Checkpointer> checkpointer_;

  int64_t blocks_at_return_ = 0;
  Stage stage_ = Stage::kNew;
  runtime::Select nap_;
  runtime::Time began_ = 0;
  runtime::Time deadline_ = runtime::kNever;

  alignas(64) OpenScope blocks_;

  // Last, so that its thread has ended before anything else is destroyed.
  std::unique_ptr<Exchange> exchange_;
};

}  // namespace sluice
