// Stops a run at a chosen step of a seeded schedule, and resumes it.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "executor/run_state.h"
#include "runtime/simulation.h"
#include "support/scratch.h"

namespace sluice {

// What a program printed and then its results, over however many runs it took.
class Resumed {
 public:
  explicit Resumed(Program program) : program_(std::move(program)) {}

  // Resumes, and asks for a snapshot after `steps`. Returns false if the run ended instead.
  bool stop_after(int64_t steps, uint64_t schedule, bool optimize = true) {
    Engine engine({.workers = 1, .log_level = LogLevel::kError, .optimize = optimize}, true);
    RunState run(engine, engine.plans.get(program_), {}, options());
    runtime::Simulation simulation(engine.scheduler, schedule);
    run.launch();
    do {
      if (simulation.steps() == steps) run.save_and_stop();
    } while (simulation.step());
    try {
      add_results(run.ending().results());
      return false;
    } catch (const Cancelled& stopped) {
      EXPECT_NE(std::string(stopped.what()).find("is saved"), std::string::npos) << stopped.what();
      return true;
    }
  }

  void finish(Executor& executor) { add_results(executor.run(program_, {}, options())); }

  std::string output;
  Results results;
  const Scratch folder;

 private:
  RunOptions options() {
    return {.seed = 7,
            .on_print = [this](std::string_view line) { output += std::string(line) + "\n"; },
            .checkpoint = {.folder = folder.folder(), .resume = true}};
  }
  void add_results(const Results& given) {
    results = given;
    for (const auto& [name, value] : results) output += name + " = " + to_string(value) + "\n";
  }

  Program program_;
};

// For every step, stops there, resumes and stops again a little later, and then finishes on real
// workers. Returns how many steps there were.
inline int64_t expect_same_when_resumed_from_every_step(const Program& program) {
  Executor executor({.workers = 2});
  Resumed whole(program);
  whole.finish(executor);
  for (int64_t step = 0;; ++step) {
    Resumed resumed(program);
    const bool stopped = resumed.stop_after(step, 0);
    if (stopped && resumed.stop_after(step % 7, step)) resumed.finish(executor);
    EXPECT_EQ(resumed.output, whole.output) << "stopped at step " << step;
    if (!stopped || testing::Test::HasFailure()) return step;
  }
}

}  // namespace sluice
