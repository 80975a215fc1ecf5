#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <vector>

#include "sluice/executor.h"

#pragma GCC visibility push(default)
namespace sluice {

struct ExploreOptions {
  int64_t schedules = 1000;
  /// As in RunOptions; the same for every schedule.
  std::string entry = "main";
  uint64_t seed = 0;
  /// A schedule that has not ended after this many switches between blocks ends with TimedOut.
  int64_t max_steps = 1'000'000;
  /// As in ExecutorOptions.
  int64_t memory_limit = 0;
};

struct Exploration {
  struct Schedule {
    std::string token;  ///< For RunOptions::replay.
    Results results;
  };

  int64_t schedules = 0;  ///< How many were run; the search stops at the first bad one.

  /// What the bad run threw (RunError, Deadlock or TimedOut), or null if all ended well.
  std::exception_ptr failure;
  std::string failure_token;
  /// The last hundred channel events before the failure, oldest first, a line each.
  std::vector<std::string> events;

  /// The first schedule for each different set of results, up to ten.
  std::vector<Schedule> outcomes;
};

/// Runs the program under many seeded schedules, random and priority-based, on the calling thread
/// and in virtual time. Print ops write nothing; other effects, such as writing files, happen each
/// time. Finding nothing is no proof. Throws InvalidProgram or InvalidInput before anything runs,
/// also for a channel among the feeds, since the host's timing cannot be replayed.
Exploration explore(const Program& program, const Feeds& feeds = {},
                    const ExploreOptions& options = {});

}  // namespace sluice
#pragma GCC visibility pop
