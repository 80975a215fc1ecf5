#pragma once

#include "compiler/plan.h"
#include "kernels/shortcut.h"
#include "runtime/timers.h"

namespace sluice {

// Runs kernels' shortcuts on frames, for the interpreter and for native code.
class ShortcutCaller {
 public:
  // Returns the work in instructions, or 0 if the shortcut declined and the frame is as it was.
  int64_t run(const KernelCall& call, Word* frame) const noexcept;

  const Field* fields;  // The plan's.
  SpareTensors* spares;
  BufferPool* pool;
  uint64_t seed;
  runtime::Time slice_deadline;  // By the coarse clock.
  bool kernels_are_timed;        // If set, only shortcuts that count as instructions run.
};

}  // namespace sluice
