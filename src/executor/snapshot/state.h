// Converts between a run's blocks and a snapshot.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "executor/host/host_channels.h"
#include "executor/snapshot/file.h"
#include "executor/stuck.h"
#include "executor/tickers.h"

namespace sluice {

// Adds the blocks, with their channels and buffers. The world is stopped, and every block is held
// or waiting, and the channels of `hosts` are locked. Throws Error for what cannot be saved.
void capture_blocks(RunState& run, std::span<const FoundBlock> blocks,
                    const HostChannels::Entries& hosts, SnapshotData& snapshot);

// The host's channels among a snapshot's. Throws Error.
SavedChannel host_side_of(const proto::Snapshot::Channel& saved);
std::vector<SavedChannel> host_channels_in(const proto::Snapshot& snapshot);

// A block as a snapshot had it, checked against the plan.
struct SavedBlock {
  struct Frame {
    const Instruction* position;
    std::vector<std::pair<const SavedSlot*, Value>> values;
    std::vector<const Instruction*> scopes;  // The entry of each open scope, outermost first.
  };

  uint32_t block;
  SiteId started_at;
  std::optional<uint32_t> owner;
  uint32_t owner_scope;
  std::vector<Frame> frames;
  std::optional<double> ms_left;
};

// What the run had put into a channel of the host's, and the host had not taken out.
struct Undelivered {
  HostChannels::Entry* to;
  std::vector<std::vector<Value>> messages;
  bool closes;
};

struct SavedState {
  std::vector<SavedBlock> blocks;
  std::vector<TickerState> tickers;
  std::vector<Undelivered> undelivered;
};

// Also restores the run's half-open links. It takes the buffers and the channels' contents out of
// the snapshot. Throws Error if the snapshot does not fit the run's plan.
SavedState decode_state(RunState& run, SnapshotData& snapshot, const Feeds& reply_channels);

}  // namespace sluice
