// Looking at a run's blocks, while the world is stopped.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "executor/block.h"

namespace sluice {

struct FoundBlock {
  Block* block;
  int owner;               // The index of the block whose scope it is in, or -1 for the run's.
  bool will_be_cancelled;  // It is inside a scope with `cancel`.
  int catcher;  // The owner of the nearest scope around it that contains failures, or -1.
};

// Each block is listed after its owner.
std::vector<FoundBlock> all_blocks(OpenScope& root);

// Returns the blocks that only cancellation can ever wake, with no false positives. `run_holds` are
// the run's own references to channels. Returns nullopt if another thread was using one of the
// channels; try again later.
std::optional<std::vector<FoundBlock>> find_stuck(const std::vector<FoundBlock>& blocks,
                                                  std::span<Object* const> run_holds);

// The channels of links and collectives that these stuck blocks wait on.
std::vector<Ref<TypedChannel>> awaited_remotes(const std::vector<FoundBlock>& stuck);

}  // namespace sluice
