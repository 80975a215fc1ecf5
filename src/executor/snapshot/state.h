// Between a run's blocks and a snapshot.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "executor/snapshot/file.h"
#include "executor/stuck.h"

namespace sluice {

// Adds the blocks, with their channels and buffers. The world is stopped, and every block is held
// or waiting.
void capture_blocks(RunState& run, std::span<const FoundBlock> blocks, SnapshotData& snapshot);

// A block as a snapshot had it, checked against the plan.
struct SavedBlock {
  struct Frame {
    const Instruction* position;
    std::vector<std::pair<const SavedSlot*, Value>> values;
  };

  uint32_t block;
  SiteId started_at;
  std::optional<uint32_t> owner;
  uint32_t owner_scope;
  std::vector<Frame> frames;
  std::vector<bool> scopes;  // Whether each open scope cancels, the outermost first.
  std::optional<double> ms_left;
};

// Also restores the run's half-open links. It takes the buffers and the channels' contents out of
// the snapshot. Throws Error if the snapshot does not fit the run's plan.
std::vector<SavedBlock> decode_blocks(RunState& run, SnapshotData& snapshot);

}  // namespace sluice
