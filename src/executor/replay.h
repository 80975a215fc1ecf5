#pragma once

#include <cstdint>
#include <string>

#include "executor/run_state.h"

namespace sluice {

// What a token names: a schedule of a Simulation, and where it was cut short, if it was.
struct Replay {
  uint64_t schedule = 0;
  int64_t max_steps = INT64_MAX;
};

std::string replay_token(Replay replay);
// Throws InvalidInput.
Replay parse_replay(const std::string& token);

// Runs it to its end on the calling thread, and returns whether it reached `max_steps`. Its engine
// is simulated.
bool simulate(RunState& run, uint64_t schedule, int64_t max_steps);

}  // namespace sluice
