// What a run's blocks and channels did: totals for Stats, and the latest events for a trace.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "compiler/plan.h"
#include "runtime/channel.h"
#include "runtime/per_worker.h"
#include "runtime/scheduler.h"
#include "sluice/stats.h"

namespace sluice {

class Block;
class TypedChannel;
struct FoundBlock;
using detail::Object;

enum class Activity : uint8_t { kComputing, kSending, kReceiving, kSleeping, kIdle };

struct RunEvent {
  enum class Kind : uint8_t {
    kStart,
    kEnd,
    kKernel,
    kWait,
    kSend,
    kReceive,
    kClose,
    kTimeout,
    kFail
  };

  Kind kind;
  Activity activity = Activity::kIdle;  // Of a wait.
  uint32_t block;                       // Numbered in the order of their starts, from 0.
  uint32_t block_plan;
  SiteId site;
  runtime::Time at;  // Since the run began.
  runtime::Time duration = 0;
  const KernelCall* call = nullptr;

  // Of a send or a receive.
  const ChannelOrigin* origin = nullptr;
  const std::string* variable = nullptr;
  uint32_t channel = 0;
  uint32_t held = 0;
  int64_t message = 0;  // Its number on the channel.
};

// Thread-safe. Channels keep it alive, since they may outlive the run.
// Each worker keeps totals of its own. Events have one order, and so one lock.
class Recorder : public std::enable_shared_from_this<Recorder> {
 public:
  // The recorder's state for one block, stored in the block.
  struct Watch {
    runtime::Time since = 0;
    uint32_t number = 0;
    Activity waiting = Activity::kIdle;
  };

  class KernelTimer {
   public:
    KernelTimer(Recorder& recorder, const Block& block, std::span<const Value> args);
    void cannot_reuse(const Tensor& argument);
    void stop();

   private:
    Recorder& recorder_;
    const Block& block_;
    runtime::Time start_;
    // Arguments that the kernel could write in place, were it not for a copying send.
    std::vector<const Object*> shared_;
    bool copied_ = false;
  };

  // The run begins now.
  Recorder(std::shared_ptr<const Plan> plan, const runtime::Scheduler& clock, size_t most_events);

  void starts(Block& block);
  // Call before an op that may wait. If the op does not wait, the time counts as computing.
  void pauses(Block& block, Activity waiting);
  void resumes(Block& block);
  void closes(const Block& block) { note(RunEvent::Kind::kClose, block); }
  void times_out(const Block& block) { note(RunEvent::Kind::kTimeout, block); }
  // Records a failure that a scope contains.
  void fails(const Block& block);
  void ends(const Block& block);
  std::unique_ptr<runtime::Probe> probe(const ChannelOrigin& origin, uint32_t capacity);
  // Before the run's launch.
  std::unique_ptr<runtime::Probe> probe_for_feed(const std::string& name, const TypedChannel& fed);

  // Keeps the events that led to a failure from being pushed out by what follows it.
  void freeze_events();
  // Nothing is recorded afterwards.
  void finish();
  // If called before finish(), the world must be stopped and `live` must be the run's blocks.
  Stats stats(std::span<const FoundBlock> live) const;
  const Plan& plan() const { return *plan_; }
  // After finish().
  const std::deque<RunEvent>& events() const { return log_.events; }

 private:
  class ChannelProbe;

  struct BlockTotals {
    int64_t instances = 0;
    int64_t most_live = 0;
    int64_t live = 0;                     // Only in a sum.
    std::array<runtime::Time, 5> time{};  // By activity.
    bool sends = false;
    bool receives = false;
  };
  struct ChannelTotals {
    int64_t instances = 0;
    int64_t capacity = 0;
    int64_t messages = 0;
    int64_t received = 0;
    int64_t bytes = 0;
    double fill_time = 0;
    double life_time = 0;
  };
  struct KernelTotals {
    SiteId site = 0;
    int64_t calls = 0;
    runtime::Time time = 0;
  };
  // One worker's totals, or those of all other threads.
  struct Shard {
    mutable SpinLock lock;
    bool finished = false;
    std::vector<BlockTotals> blocks;
    // For each kind of block: how many have ended in this shard and not been replaced by a new one.
    // A new block that finds no vacancy in any shard raises `most_live`.
    std::vector<std::atomic<int64_t>> vacancies;
    std::vector<ChannelTotals> channels;
    std::map<const KernelCall*, KernelTotals> kernels;
    int64_t copying_sends = 0;
    int64_t real_copies = 0;
    int64_t contained_failures = 0;
  };
  struct ChannelSite {
    const ChannelOrigin* origin;
    size_t index;  // Into a shard's channels.
  };
  struct alignas(64) Log {
    SpinLock lock;
    bool frozen = false;
    std::deque<RunEvent> events;
    std::atomic<uint32_t> blocks_started{0};
    std::atomic<uint32_t> channels_made{0};
  };

  // Do not call after finish(), since the scheduler may be gone.
  runtime::Time now() const { return scheduler_->now() - began_; }
  bool keeps_events() const { return most_events_ > 0; }
  Shard& own_shard();
  bool take_vacancy(Shard& own, uint32_t block);
  RunEvent event(RunEvent::Kind kind, const Block& block, runtime::Time at) const;
  void add(const RunEvent& event);
  void note(RunEvent::Kind kind, const Block& block);

  // These are in recorder_stats.cc.
  std::vector<BlockTotals> block_totals(std::span<const FoundBlock> live) const;
  void add_blocks(Stats& stats, std::span<const FoundBlock> live) const;
  void add_channels(Stats& stats) const;
  void add_kernels(Stats& stats) const;
  void add_layers(Stats& stats) const;

  const std::shared_ptr<const Plan> plan_;
  const runtime::Scheduler* const scheduler_;
  const runtime::Time began_;
  std::optional<runtime::Time> elapsed_;  // Once it has finished.
  const size_t most_events_;
  std::map<SiteId, ChannelSite> channel_sites_;
  std::deque<ChannelOrigin> feeds_;  // Their sites are made up, and come after the plan's.
  runtime::PerWorker<Shard> shards_;
  Log log_;
};

}  // namespace sluice
