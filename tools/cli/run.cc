// sluice run
#include <exception>
#include <set>

#include "commands.h"
#include "console.h"
#include "json.h"
#include "sluice/feeds.h"
#include "watchdog.h"

namespace sluice::cli {
namespace {

void check_fetches(const Program& program, const RunFlags& flags) {
  const std::vector<Program::Variable> results = program.results(flags.run.entry);
  std::set<std::filesystem::path> files;
  for (const auto& [name, file] : flags.fetches) {
    check_fetch(results, name, file);
    if (files.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(file))).second)
      continue;
    throw InvalidInput(file + " is fetched into twice, so one result would be lost");
  }
}

void check_trace_replaces_no_input(const RunFlags& flags) {
  std::vector<std::filesystem::path> inputs{flags.program.file};
  for (const Binding& feed : flags.inputs.feeds) {
    if (feed.value.starts_with('@')) inputs.emplace_back(feed.value.substr(1));
  }
  for (const std::filesystem::path& input : inputs) {
    std::error_code absent;
    if (!std::filesystem::equivalent(input, flags.run.trace, absent)) continue;
    throw InvalidInput("the trace would replace the input " + input.string());
  }
}

// If gathering inputs fails, the program's own errors are reported first, since they may be the
// cause. Verifying only on failure avoids verifying a good program twice.
Feeds checked_inputs(const Program& program, const RunFlags& flags) {
  try {
    if (flags.executor.communicator.rank() == 0) check_fetches(program, flags);
    check_trace_replaces_no_input(flags);
    return gather_feeds(program, flags.run.entry, flags.inputs);
  } catch (const Error&) {
    program.check();
    throw;
  }
}

// With several ranks, a run that times out may wait some seconds more for an unresponsive rank.
std::optional<Seconds> time_to_end(const RunFlags& flags) {
  if (!flags.run.timeout || flags.executor.communicator.rank_count() == 1) return flags.run.timeout;
  return *flags.run.timeout + Seconds(3);
}

void write_report(const std::string& text, const Communicator& ranks) {
  const std::string heading =
      ranks.rank_count() > 1 ? "rank " + std::to_string(ranks.rank()) + ":\n" : "";
  write_diagnostic(heading + text + (text.ends_with('\n') ? "" : "\n"));
}

// Calls `prepare`, and tells the other ranks if it fails.
auto or_refuse_run(const RunFlags& flags, const auto& prepare) {
  try {
    return prepare();
  } catch (const std::exception&) {
    flags.executor.communicator.refuse_run(std::current_exception());
  }
}

struct Ending {
  std::optional<Results> results;
  std::exception_ptr failure;  // If there are no results.
  std::optional<Stats> stats;
};

Ending run_to_end(const Program& program, Feeds feeds, const RunFlags& flags, Watchdog& watchdog) {
  ProgressLine progress;
  std::exception_ptr output_fault;
  RunOptions options = flags.run;
  if (flags.executor.communicator.rank() == 0) {
    options.on_progress = [&](std::string_view line) { progress.update(line); };
  }
  options.on_print = [&](std::string_view line) {
    progress.hide();
    try {
      (flags.json ? write_diagnostic : write_output)(std::string(line) + '\n');
    } catch (const Error&) {
      output_fault = std::current_exception();
      throw;
    }
  };
  Executor executor = or_refuse_run(flags, [&] { return Executor(flags.executor); });
  Run run = executor.start(program, std::move(feeds), std::move(options));
  watchdog.set_timeout(time_to_end(flags));
  const bool saves = !flags.run.checkpoint.folder.empty();
  const auto describe = [&] {
    const std::string picture = run.describe();
    progress.hide();
    write_report(picture, flags.executor.communicator);
  };
  const Watchdog::Stopper stopper(
      watchdog,
      {.stop = [&run] { run.save_and_stop(); }, .describe = describe, .stops_slowly = saves});
  Ending ending;
  try {
    ending.results = run.wait();
  } catch (const Cancelled& reason) {
    progress.finish();
    if (saves) write_diagnostic("sluice: " + std::string(reason.what()) + '\n');
    ending.failure = std::current_exception();
  } catch (const Error&) {
    if (output_fault) std::rethrow_exception(output_fault);
    ending.failure = std::current_exception();
  }
  if (flags.run.stats) ending.stats = run.stats();
  return ending;
}

// If one file cannot be written, the other results are still saved.
bool save_fetches(const Results& results, const std::vector<Binding>& fetches) {
  bool all_saved = true;
  for (const auto& [name, file] : fetches) {
    try {
      save_results(results, name, file);
    } catch (const Error& error) {
      report_error(error.what());
      all_saved = false;
    }
  }
  return all_saved;
}

void print_ending(const Ending& ending, const RunFlags& flags) {
  const Communicator& ranks = flags.executor.communicator;
  if (flags.json && ranks.rank() == 0) {
    if (ending.results || ending.stats) print_json(ending.results, ending.stats);
    return;
  }
  if (ending.results && ranks.rank() == 0) write_output(results_text(*ending.results));
  if (!ending.stats) return;
  write_report(to_string(*ending.stats), ranks);
}

int run_this_rank(const RunFlags& flags, Watchdog& watchdog) {
  const Program program = or_refuse_run(flags, [&] { return load_program(flags.program); });
  Feeds feeds = or_refuse_run(flags, [&] { return checked_inputs(program, flags); });
  const Ending ending = run_to_end(program, std::move(feeds), flags, watchdog);
  if (ending.results) watchdog.set_timeout({});
  const bool all_saved = ending.results && (flags.executor.communicator.rank() != 0 ||
                                            save_fetches(*ending.results, flags.fetches));
  print_ending(ending, flags);
  if (ending.failure) std::rethrow_exception(ending.failure);
  return all_saved ? kDone : kFailed;
}

}  // namespace

std::string results_text(const Results& results) {
  std::string text;
  for (const auto& [name, value] : results) text += name + " = " + to_string(value) + '\n';
  return text;
}

int run_command(const RunFlags& given, Watchdog& watchdog) {
  RunFlags flags = given;
  const Communicator& world = flags.executor.communicator = Communicator::world();
  watchdog.set_timeout(time_to_end(flags));
  if (world.rank_count() == 1) return run_this_rank(flags, watchdog);
  Watchdog::set_rank(world.rank());
  try {
    return run_this_rank(flags, watchdog);
  } catch (const std::exception&) {
    // mpirun kills the other ranks when one exits with an error. Finalising MPI waits for all
    // ranks, so that each can report first, but a rank stuck in a kernel must not delay the exit.
    const int status = report_failure(std::current_exception());
    watchdog.expect_exit(status);
    return status;
  }
}

}  // namespace sluice::cli
