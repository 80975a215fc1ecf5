#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "executor/host/forked_channels.h"
#include "executor/host/host_end.h"
#include "executor/locked_channels.h"
#include "sluice/executor.h"

namespace sluice {

class Recorder;

// The channels that a run shares with its host. Tracks which ones the run must close so that the
// host does not wait forever, and the traffic on each. Thread-safe. The mutex may be taken while a
// channel is locked, so no method waits for a channel while holding the mutex.
class HostChannels {
 public:
  enum class Role : uint8_t {
    kFed,
    kReply,  // The host made it, and it came in a message.
    kGiven,  // A block made it, and it left in a message.
  };

  struct Entry {
    Ref<TypedChannel> channel;
    Role role;
    std::string name;  // As in SavedChannel. Only a run that is being saved names replies.
    std::shared_ptr<Crossings> crossings;  // Null unless it has a name and the run is being saved.
    // How many responses the host may be waiting for: one each time the channel arrived and has not
    // been used since. Also set when a block that held the channel is stopped.
    int64_t owed = 0;
    int64_t failures_when_owed = 0;
    bool closed_by_run = false;
    bool was_used_last = false;  // Used, and not received again or cut off since.
    bool is_result = false;
  };
  using Entries = std::unordered_map<const Object*, Entry>;

  // Keeps all entries from changing during its lifetime. The world must be stopped.
  class Frozen {
   public:
    explicit Frozen(HostChannels& of) : entries(of.entries_), lock_(of.mutex_) {}
    Entries& entries;

   private:
    std::unique_lock<std::mutex> lock_;
  };

  // Throws InvalidInput if the arguments hold a channel and `is_replayed` is set.
  HostChannels(const BlockPlan& entry, std::span<const Value> arguments, bool is_saved,
               bool is_replayed);

  // Whether the host can reach any of the run's channels. It stays so after release().
  bool any() const { return any_; }

  // Call before launching a resumed run. Returns the entry for the fed channel of that name, or
  // else for `given`, or else for a new channel. Throws Error if the channel does not match
  // `saved`.
  Entry& restore(const SavedChannel& saved, const Value* given);
  void run_launched(Recorder* recorder);

  // Called by HostEnd. note_sent() returns the counters for the message, or null. note_received()
  // returns whether `sender` is this run.
  std::shared_ptr<Crossings> note_sent(TypedChannel& channel, const Word* message);
  bool note_received(TypedChannel& channel, const Word* message, const Crossings* sender);
  void note_closed(TypedChannel& channel);
  // For a channel that a block held when it failed or was cancelled, and those queued in it.
  void note_cut_off(runtime::Worker& worker, TypedChannel& channel);
  // For a result of the entry block that is a channel, or a list of them.
  void note_returned(const Value& result);

  void note_contained_failure();
  // Whether any channel has been owed a response since before a contained failure, and so may be
  // abandoned.
  bool has_suspects();
  bool is_suspect(const Entry& entry) const;

  // Drops the channels that nothing else holds. Unless `now` is set, waits until there are many.
  void forget_unused(bool now);
  // Once no block is left.
  void release(runtime::Worker& worker, bool run_failed);

 private:
  void add_fed(const Value& value, const std::string& name);
  Entry& entry_for(TypedChannel& channel, Role role);
  void owe(Entry& entry, int64_t times);
  void note_used(Entries::iterator entry);

  const bool is_saved_;
  bool any_ = false;
  std::optional<SharingChannels> sharing_;
  std::mutex mutex_;
  Entries entries_;
  std::vector<Entry*> fed_;
  std::unordered_map<std::string_view, Entry*> fed_by_name_;  // While resuming.
  size_t size_after_forgetting_ = 0;
  int64_t failures_ = 0;
};

// Closes the channel, and the channels inside its queued requests, which will never be received.
void close_for_host(runtime::Worker& worker, TypedChannel& channel);

}  // namespace sluice
