#pragma once

#include "runtime/worker.h"

namespace sluice {

class RunState;

// Closes the host's channels that a contained failure has left unserved: the host may be waiting on
// them, but no block can reach them any more. Used by the run's own task.
class AbandonedWatch {
 public:
  explicit AbandonedWatch(RunState& run) : run_(run) {}

  // Searches if that is due. Returns when to call it again.
  runtime::Time advance(runtime::Worker& worker, runtime::Time now);

 private:
  RunState& run_;
  runtime::Time not_before_ = 0;
  runtime::Time patience_ = 0;
};

}  // namespace sluice
