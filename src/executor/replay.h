#pragma once

#include <cstdint>
#include <string>

#include "executor/run_state.h"

namespace sluice {

// What a token names: a schedule of a Simulation, how it was searched, and where it was cut short,
// if it was.
struct Replay {
  uint64_t schedule = 0;
  int64_t max_steps = INT64_MAX;
  bool own_seed = false;  // The run's seed is the number of the schedule.
  bool leaks = false;
  bool early_timeouts = false;
};

std::string replay_token(Replay replay);
// Throws InvalidInput.
Replay parse_replay(const std::string& token);

// With the seed that the token asks for.
RunOptions options_for(const Replay& replay, RunOptions options);

// Runs `run`, whose engine must be simulated, to its end on the calling thread. Returns whether it
// reached `max_steps`.
bool simulate(RunState& run, const Replay& replay);

}  // namespace sluice
