#pragma once

#include <cstdint>
#include <string>

#include "executor/run_state.h"

namespace sluice {

// A token names a schedule of a Simulation.
std::string replay_token(uint64_t schedule);
// Throws InvalidInput.
uint64_t replay_schedule(const std::string& token);

// Runs it to its end on the calling thread. Its engine is simulated.
void simulate(RunState& run, uint64_t schedule, int64_t max_steps);

}  // namespace sluice
