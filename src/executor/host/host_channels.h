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

// The channels that a run shares with its host: which it must close so that the host does not wait
// in vain, and what has crossed each. Thread-safe. Its lock may be taken while a channel is held,
// and so nothing here waits for a channel under it.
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
    // Why the host may be waiting: for each time that the channel came and was not used since, or
    // because a block that held it was stopped.
    int64_t owed = 0;
    int64_t failures_when_owed = 0;
    bool closed_by_run = false;
    bool was_used_last = false;  // It has neither come again nor been cut off since.
    bool is_result = false;
  };
  using Entries = std::unordered_map<const Object*, Entry>;

  // While one lives, no entry changes. The world is stopped.
  class Frozen {
   public:
    explicit Frozen(HostChannels& of) : entries(of.entries_), lock_(of.mutex_) {}
    Entries& entries;

   private:
    std::unique_lock<std::mutex> lock_;
  };

  // Throws InvalidInput if there are any and the run `is_replayed`.
  HostChannels(const BlockPlan& entry, std::span<const Value> arguments, bool is_saved,
               bool is_replayed);

  // Whether the host can reach any of the run's channels. It stays so after release().
  bool any() const { return any_; }

  // For resuming, before the launch: the fed channel of that name, or else `given`, or else one
  // that nobody has. Throws Error if it does not fit.
  Entry& restore(const SavedChannel& saved, const Value* given);
  void run_launched(Recorder* recorder);

  // These two are for HostEnd. The first returns what counts the message, if anything does. The
  // second returns whether `sender` is this run.
  std::shared_ptr<Crossings> note_sent(TypedChannel& channel, const Word* message);
  bool note_received(TypedChannel& channel, const Word* message, const Crossings* sender);
  void note_closed(TypedChannel& channel);
  // For a channel that a block held when it failed or was cancelled, and those queued in it.
  void note_cut_off(runtime::Worker& worker, TypedChannel& channel);
  // For a result of the entry block that is a channel, or a list of them.
  void note_returned(const Value& result);

  void note_contained_failure();
  // Whether one has been owed since before a contained failure, and so may be abandoned.
  bool has_suspects();
  bool is_suspect(const Entry& entry) const;

  // Drops those that nobody else holds any more. Unless `now`, only once there are many.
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

// Closes the channel, and those in the requests that it holds, which nobody will now take.
void close_for_host(runtime::Worker& worker, TypedChannel& channel);

}  // namespace sluice
