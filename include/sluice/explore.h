#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "sluice/executor.h"

#pragma GCC visibility push(default)
namespace sluice {

struct ExploreOptions {
  int64_t schedules = 1000;
  /// As in RunOptions.
  std::string entry = "main";
  uint64_t seed = 0;
  /// A schedule that has not ended after this many switches between blocks ends with TimedOut.
  int64_t max_steps = 1'000'000;
  /// As in ExecutorOptions.
  int64_t memory_limit = 0;
  /// Gives each schedule a seed of its own in place of `seed`. Its token includes that.
  bool vary_seed = false;
  /// Lets the other blocks run on once the entry block has returned. A block that can never end,
  /// outside a cancelling scope, is reported as a Deadlock, and one still running at `max_steps` as
  /// TimedOut.
  bool leaks = false;
  /// Lets a sleep or a timeout of any length end while blocks could run, as on an overloaded
  /// machine. If false, only timers due within 20 ms may fire early.
  bool early_timeouts = false;
  /// Called before each schedule, on the calling thread. What it throws ends the search.
  std::function<void()> on_schedule;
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

  /// The first schedule for each different set of results, up to ten. A schedule is listed only if
  /// its results also differ under the fixed `seed`, so differences caused by `vary_seed` alone do
  /// not count.
  std::vector<Schedule> outcomes;
  /// Whether any schedule gave other results with its own seed than with `seed`.
  bool results_follow_seed = false;
  /// Without `leaks`: how many schedules still had other blocks when the entry block returned.
  int64_t left_blocks_behind = 0;
};

/// Runs the program under many seeded schedules, random and priority-based, on the calling thread
/// and in virtual time. Print ops write nothing; other effects, such as writing files, happen each
/// time. Finding nothing is no proof. Throws InvalidProgram or InvalidInput before anything runs,
/// also for a channel among the feeds, since the host's timing cannot be replayed.
Exploration explore(const Program& program, const Feeds& feeds = {},
                    const ExploreOptions& options = {});

}  // namespace sluice
#pragma GCC visibility pop
