// sluice explore
#include <algorithm>
#include <cctype>

#include "commands.h"
#include "console.h"

namespace sluice::cli {
namespace {

std::string shell_word(const std::string& text) {
  const auto is_safe = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=@:,./").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_safe)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

std::string replay_command(const ExploreFlags& flags, const std::string& token) {
  const std::string& file = flags.program.file;
  std::string command = "sluice run " + shell_word(file.starts_with('-') ? "./" + file : file);
  for (const std::string& word : flags.run_flags) command += ' ' + shell_word(word);
  return command + " --replay " + shell_word(token) + '\n';
}

std::string all_well(const Exploration& found, const ExploreFlags& flags) {
  if (found.schedules == 1) return "The one schedule ended well.\n";
  std::string text = "All " + std::to_string(found.schedules) + " schedules ended well";
  if (found.outcomes.size() < 2) {
    return text + (found.results_follow_seed ? "; their results differ only with the seed.\n"
                                             : ", with the same results.\n");
  }
  text += ", but their results differ.\n";
  for (const auto& [token, results] : found.outcomes) {
    text += '\n' + results_text(results) + "  " + replay_command(flags, token);
  }
  return text;
}

std::string hint_of_leaks(const Exploration& found, const ExploreFlags& flags) {
  return "note: in " + std::to_string(found.left_blocks_behind) +
         " of them, blocks were left when \"" + flags.options.entry +
         "\" returned; --leaks checks that those can end\n";
}

std::string how_it_went_wrong(const Exploration& found, const ExploreFlags& flags) {
  std::string text = "\nSchedule " + std::to_string(found.schedules) + " ended badly";
  text += found.events.empty() ? ".\n" : ", after these channel events:\n";
  for (const std::string& event : found.events) text += "  " + event + '\n';
  return text + "To repeat it:\n  " + replay_command(flags, found.failure_token);
}

}  // namespace

int explore_command(const ExploreFlags& flags) {
  if (const int ranks = Communicator::world().rank_count(); ranks > 1) {
    throw InvalidInput("explore cannot run on " + std::to_string(ranks) +
                       " ranks; without mpirun it explores the program as rank 0 of 1");
  }
  const Program program = load_program(flags.program);
  program.check();
  const Exploration found =
      explore(program, gather_feeds(program, flags.options.entry, flags.inputs), flags.options);
  if (!found.failure) {
    write_output(all_well(found, flags));
    if (found.left_blocks_behind > 0) write_diagnostic(hint_of_leaks(found, flags));
    return kDone;
  }
  const int status = report_failure(found.failure);
  write_diagnostic(how_it_went_wrong(found, flags));
  return status;
}

}  // namespace sluice::cli
