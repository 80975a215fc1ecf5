#include "sluice/explore.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/text.h"
#include "executor/feeds.h"
#include "executor/replay.h"
#include "executor/trace.h"
#include "runtime/simulation.h"

namespace sluice {
namespace {

// By their bits, so that NaN equals NaN.
bool same_results(const Results& a, const Results& b) {
  return std::ranges::equal(a, b, [](const Results::Entry& x, const Results::Entry& y) {
    return digest(x.second) == digest(y.second);
  });
}

}  // namespace

std::string replay_token(Replay replay) {
  if (replay.max_steps == INT64_MAX) return fmt::format("s{}", replay.schedule);
  return fmt::format("s{}-{}", replay.schedule, replay.max_steps);
}

Replay parse_replay(const std::string& token) {
  Replay replay;
  const char* const end = token.data() + token.size();
  const char* dash = token.empty() ? end : std::from_chars(&token[1], end, replay.schedule).ptr;
  if (dash != end) std::from_chars(dash + 1, end, replay.max_steps);
  if (replay_token(replay) != token || replay.max_steps < 1) {
    fail<InvalidInput>("{} is not a replay token; `sluice explore` prints them", quote(token));
  }
  return replay;
}

bool simulate(RunState& run, uint64_t schedule, int64_t max_steps) {
  runtime::Simulation simulation(*run.scheduler, schedule);
  run.launch();
  while (simulation.step()) {
    if (simulation.steps() != max_steps) continue;
    run.ending().stop(nullptr, std::make_exception_ptr(TimedOut(
                                   fmt::format("error: the run had not ended after {} steps\n{}",
                                               max_steps, run.describe_stopped_world()))));
  }
  return simulation.steps() >= max_steps;
}

Exploration explore(const Program& program, const Feeds& feeds, const ExploreOptions& options) {
  constexpr size_t kMostOutcomes = 10;
  constexpr size_t kEventsShown = 100;
  if (options.schedules < 1 || options.max_steps < 1) {
    fail<InvalidInput>("exploring needs at least one schedule and one step");
  }
  Engine engine({.workers = 1, .memory_limit = options.memory_limit, .log_level = LogLevel::kOff},
                true);
  const std::shared_ptr<const Plan> plan = engine.plan_of(program);
  const RunOptions run_options{
      .entry = options.entry, .seed = options.seed, .on_print = [](std::string_view) {}};

  Exploration found;
  while (found.schedules < options.schedules && !found.failure) {
    const uint64_t schedule = found.schedules++;
    RunState run(engine, plan, feeds, run_options);
    const bool cut_short = simulate(run, schedule, options.max_steps);
    found.failure = run.ending().failure();
    if (found.failure) {
      // Recording changes no choice, so the same schedule tells what happened.
      RunState again(engine, plan, feeds, run_options);
      again.recording().record_until_failure();
      simulate(again, schedule, options.max_steps);
      found.failure_token = replay_token({schedule, cut_short ? options.max_steps : INT64_MAX});
      found.events = describe_events(*again.recorder(), kEventsShown);
    } else if (found.outcomes.size() < kMostOutcomes) {
      Results results = run.ending().results();
      const auto same = [&](const auto& outcome) { return same_results(outcome.results, results); };
      if (std::ranges::none_of(found.outcomes, same)) {
        found.outcomes.push_back({replay_token({schedule}), std::move(results)});
      }
    }
  }
  return found;
}

}  // namespace sluice
