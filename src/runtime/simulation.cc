#include "runtime/simulation.h"

#include <algorithm>

namespace sluice::runtime {
namespace {

// Fresh priorities lie above this, and each demotion goes one lower than the last.
constexpr uint8_t kLeastFreshPriority = 64;

constexpr Time kStepTime = 1'000;
// Slower than a real core, so that simulating a long sleep beside a busy block stays cheap.
constexpr Time kInstructionTime = 30;
// On a real machine, a timer that is due this soon may fire before a ready task runs. Firing a
// later timer first would report failures that do not happen in practice.
constexpr Time kLongestDelay = 20'000'000;

}  // namespace

Time Scheduler::virtual_now() const {
  const Time worked = (Worker::kSlice - workers_[0]->budget_) * kInstructionTime;
  return std::min(virtual_time_, kNever - 2 * kStepTime - worked) + worked;
}

Simulation::Simulation(Scheduler& scheduler, uint64_t seed, bool early_timeouts)
    : scheduler_(scheduler),
      worker_(scheduler.worker(0)),
      early_timeouts_(early_timeouts),
      random_(seed),
      next_demotion_(kLeastFreshPriority) {
  worker_.random_ = random_();
  if (seed % 2 == 0) return;
  // The length of the run is unknown, so each schedule makes its own guess.
  prioritized_steps_ = int64_t{16} << below(9);
  steps_per_demotion_ = prioritized_steps_ / (1 + below(6));
}

void Simulation::collect_ready() {
  worker_.poll();
  for (Task** slot : {&worker_.next_, &worker_.yielded_}) {
    if (*slot != nullptr) ready_.push_back(std::exchange(*slot, nullptr));
  }
  while (Task* task = worker_.queue_.pop()) ready_.push_back(task);
}

size_t Simulation::choose(bool clock_may_move) {
  if (steps_ >= prioritized_steps_) {
    constexpr uint64_t kStepsPerDelay = 16;
    return clock_may_move && below(kStepsPerDelay) == 0 ? ready_.size() : below(ready_.size());
  }
  const auto ranked = [&](uint8_t& priority) {
    if (priority == 0) priority = kLeastFreshPriority + below(256 - kLeastFreshPriority);
    return &priority;
  };
  size_t best = ready_.size();
  uint8_t* highest = clock_may_move ? ranked(clock_priority_) : nullptr;
  for (size_t i = 0; i < ready_.size(); ++i) {
    uint8_t* priority = ranked(ready_[i]->priority);
    if (highest != nullptr && *priority <= *highest) continue;
    highest = priority;
    best = i;
  }
  if (below(steps_per_demotion_) == 0 && next_demotion_ > 1) *highest = --next_demotion_;
  return best;
}

bool Simulation::step() {
  collect_ready();
  Time& now = scheduler_.virtual_time_;
  const bool may_leap = early_timeouts_ && !ready_.empty();
  const Time timer = may_leap ? worker_.timers_.earliest_of_program() : next_timer();
  if (ready_.empty() && timer == kNever) return false;
  const size_t chosen =
      ready_.empty() ? 0 : choose(may_leap ? timer != kNever : timer - now <= kLongestDelay);
  ++steps_;
  if (chosen == ready_.size()) {
    now = timer;
    return true;
  }
  Task* task = std::exchange(ready_[chosen], ready_.back());
  ready_.pop_back();
  const UnderBudget counted(scheduler_.memory());
  task->run(worker_);
  now = scheduler_.virtual_now() + kStepTime;
  worker_.budget_ = Worker::kSlice;
  worker_.messages_ = 0;
  return true;
}

}  // namespace sluice::runtime
