#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "compiler/instruction.h"
#include "executor/typed_channel.h"
#include "runtime/scope.h"
#include "runtime/word.h"

namespace sluice {

class Block;

// The scope that a block is in: one that another block has opened, or the run's own.
struct OpenScope : runtime::Scope {
  bool cancels() const { return entered_at != nullptr && entered_at->flag; }
  bool contains_failures() const { return entered_at != nullptr && entered_at->c != 0; }
  bool contains_lack_of_memory() const { return entered_at->b != 0; }
  // The nearest scope that contains failures, this one included. Null if there is none.
  OpenScope* catcher() { return contains_failures() ? this : outer_catcher; }

  const Instruction* entered_at = nullptr;  // Null for the run's.
  Block* owner = nullptr;
  runtime::Word* frame = nullptr;    // The owner's frame when it entered the scope.
  std::unique_ptr<OpenScope> outer;  // The owner's enclosing scope, if any.
  OpenScope* outer_catcher = nullptr;

  // The first block to fail sets both, and cancels the owner. The owner reads the cause only after
  // that block has ended.
  std::atomic<bool> failed{false};
  std::string cause;
  // The channels that the owner held at the failure. Set only if the run has host channels.
  std::vector<Ref<TypedChannel>> held_at_failure;
};

}  // namespace sluice
