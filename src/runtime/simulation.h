#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "runtime/scheduler.h"

namespace sluice::runtime {

// Runs a simulated scheduler's tasks on the calling thread. Every choice, of the next task, of a
// select's case and of when a timer is due, follows from the seed.
//
// An even seed picks uniformly among the ready tasks. An odd seed gives each task a random
// priority, runs the highest, and demotes the running task at a few random steps (PCT, Burckhardt
// et al.). That finds schedules in which one task falls far behind, which uniform choice almost
// never does.
class Simulation {
 public:
  // With `early_timeouts`, any timer may fire while tasks are ready; otherwise only one due soon.
  Simulation(Scheduler& scheduler, uint64_t seed, bool early_timeouts = false);

  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  // Rewinds the clock for the next simulation.
  ~Simulation() { scheduler_.virtual_time_ = 0; }

  // Runs one task until it returns, or moves the clock to a timer. Returns false if nothing is
  // left.
  bool step();
  int64_t steps() const { return steps_; }
  Time next_timer() const { return worker_.timers_.earliest(); }

 private:
  uint64_t below(uint64_t bound) { return random_() % bound; }
  void collect_ready();
  // An index into the ready tasks, or one past them for the clock.
  size_t choose(bool clock_may_move);

  Scheduler& scheduler_;
  Worker& worker_;
  const bool early_timeouts_;
  std::mt19937_64 random_;
  std::vector<Task*> ready_;
  int64_t steps_ = 0;

  // Priorities apply only for this many steps, since they let a polling task starve the rest.
  int64_t prioritized_steps_ = 0;
  uint64_t steps_per_demotion_ = 1;
  uint8_t clock_priority_ = 0;
  uint8_t next_demotion_;
};

}  // namespace sluice::runtime
