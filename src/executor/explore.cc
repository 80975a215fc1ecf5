#include "sluice/explore.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/fail.h"
#include "base/text.h"
#include "executor/feeds.h"
#include "executor/replay.h"
#include "executor/trace.h"
#include "runtime/simulation.h"

namespace sluice {
namespace {

// Compares bits, so that NaN equals NaN.
bool same_results(const Results& a, const Results& b) {
  return std::ranges::equal(a, b, [](const Results::Entry& x, const Results::Entry& y) {
    return digest(x.second) == digest(y.second);
  });
}

constexpr std::array<std::pair<char, bool Replay::*>, 3> kTokenLetters{
    {{'r', &Replay::own_seed}, {'l', &Replay::leaks}, {'t', &Replay::early_timeouts}}};

class Search {
 public:
  Search(const Program& program, const Feeds& feeds, const ExploreOptions& options)
      : feeds_(feeds),
        options_(options),
        engine_({.workers = 1, .memory_limit = options.memory_limit, .log_level = LogLevel::kOff},
                true),
        plan_(engine_.plan_of(program)) {}

  Exploration run() && {
    while (found_.schedules < options_.schedules && !found_.failure) {
      if (options_.on_schedule) options_.on_schedule();
      Replay replay{static_cast<uint64_t>(found_.schedules++), options_.max_steps, false,
                    options_.leaks, options_.early_timeouts};
      replay.own_seed = options_.vary_seed && depends_on_seed();
      std::optional<Results> results = try_schedule(replay, /*is_first_try=*/true);
      if (!results || !is_new(*results)) continue;
      if (std::exchange(replay.own_seed, false)) {
        const Results with_own_seed = std::move(*results);
        results = try_schedule(replay, /*is_first_try=*/false);
        if (!results) continue;
        found_.results_follow_seed |= !same_results(*results, with_own_seed);
      }
      replay.max_steps = INT64_MAX;
      if (is_new(*results)) found_.outcomes.push_back({replay_token(replay), std::move(*results)});
    }
    return std::move(found_);
  }

 private:
  // If false, replay tokens need not record how the seed was chosen.
  bool depends_on_seed() const {
    return !plan_->functions.empty() ||
           std::ranges::any_of(plan_->kernel_calls, [](const KernelCall& call) {
             return call.bound.kernel().effects != Effects::kNone;
           });
  }

  bool is_new(const Results& results) const {
    constexpr size_t kMostOutcomes = 10;
    return found_.outcomes.size() < kMostOutcomes &&
           std::ranges::none_of(
               found_.outcomes,
               [&](const Exploration::Schedule& outcome) {
                 return same_results(outcome.results, results);
               });
  }

  // Returns nullopt if the run fails.
  std::optional<Results> try_schedule(Replay replay, bool is_first_try) {
    constexpr size_t kEventsShown = 100;
    const RunOptions options = options_for(
        replay,
        {.entry = options_.entry, .seed = options_.seed, .on_print = [](std::string_view) {}});
    RunState run(engine_, plan_, feeds_, options);
    const bool cut_short = simulate(run, replay);
    found_.failure = run.ending().failure();
    if (is_first_try && !replay.leaks && run.blocks_at_return() > 0) ++found_.left_blocks_behind;
    if (!found_.failure) return run.ending().results();
    // Recording does not affect scheduling, so rerun the same schedule to get its events.
    RunState again(engine_, plan_, feeds_, options);
    again.recording().record_until_failure();
    simulate(again, replay);
    if (!cut_short) replay.max_steps = INT64_MAX;
    found_.failure_token = replay_token(replay);
    found_.events = describe_events(*again.recorder(), kEventsShown);
    return std::nullopt;
  }

  const Feeds& feeds_;
  const ExploreOptions& options_;
  Engine engine_;
  const std::shared_ptr<const Plan> plan_;
  Exploration found_;
};

}  // namespace

std::string replay_token(Replay replay) {
  std::string token = fmt::format("s{}", replay.schedule);
  for (const auto& [letter, is_set] : kTokenLetters) {
    if (replay.*is_set) token += letter;
  }
  return replay.max_steps == INT64_MAX ? token : fmt::format("{}-{}", token, replay.max_steps);
}

Replay parse_replay(const std::string& token) {
  Replay replay;
  const char* const end = token.data() + token.size();
  const char* next = token.empty() ? end : std::from_chars(&token[1], end, replay.schedule).ptr;
  for (const auto& [letter, is_set] : kTokenLetters) {
    replay.*is_set = next != end && *next == letter;
    if (replay.*is_set) ++next;
  }
  if (next != end) std::from_chars(next + 1, end, replay.max_steps);
  if (replay_token(replay) != token || replay.max_steps < 1) {
    fail<InvalidInput>("{} is not a replay token; `sluice explore` prints them", quote(token));
  }
  return replay;
}

RunOptions options_for(const Replay& replay, RunOptions options) {
  if (replay.own_seed) options.seed = replay.schedule;
  return options;
}

bool simulate(RunState& run, const Replay& replay) {
  runtime::Simulation simulation(*run.scheduler, replay.schedule, replay.early_timeouts);
  RunEnding& ending = run.ending();
  if (replay.leaks) ending.let_blocks_linger();
  run.launch();
  while (simulation.step()) {
    const bool lingers = ending.is_lingering();
    if (lingers && run.live_blocks.total() == 0) {
      runtime::cancel(nullptr, run);
    } else if (simulation.steps() == replay.max_steps) {
      if (lingers) run.deadlock_watch().report_leaks(nullptr);
      const std::string fault =
          lingers ? fmt::format("block {} has returned, but others had", quote(run.options().entry))
                  : "the run had";
      ending.stop(nullptr, std::make_exception_ptr(TimedOut(
                               fmt::format("error: {} not ended after {} steps\n{}", fault,
                                           replay.max_steps, run.describe_stopped_world()))));
    }
  }
  return simulation.steps() >= replay.max_steps;
}

Exploration explore(const Program& program, const Feeds& feeds, const ExploreOptions& options) {
  if (options.schedules < 1 || options.max_steps < 1) {
    fail<InvalidInput>("exploring needs at least one schedule and one step");
  }
  return Search(program, feeds, options).run();
}

}  // namespace sluice
