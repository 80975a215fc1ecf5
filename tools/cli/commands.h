// The subcommands, as plain options and functions. None of them sees the flag parser, which is
// slow to compile. Each function returns the exit status, or throws.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sluice/executor.h"
#include "sluice/explore.h"
#include "sluice/tensor_files.h"

namespace sluice::cli {

class Watchdog;

enum ExitStatus {
  kDone = 0,
  kFailed = 1,
  kBadInput = 2,  // Nothing ran.
  kDeadlocked = 3,
  kTimedOut = 124,
  kSignalled = 128,  // Plus the signal's number.
};

// A flag's NAME=VALUE.
struct Binding {
  std::string name;
  std::string value;
};

struct ProgramFlags {
  std::string file;
  std::optional<Program::Format> format;
  std::vector<std::string> plugins;
};

struct ConvertFlags {
  ProgramFlags program;
  std::string output;
  std::optional<Program::Format> format;
  Program::SaveOptions saving;
};

struct FmtFlags {
  std::vector<std::string> files;
  bool write = false;
  bool check = false;
};

struct FeedFlags {
  std::vector<Binding> feeds;
  std::vector<Binding> columns;
  std::vector<Binding> positions;
  std::vector<Binding> drop_positions;
  CsvOptions csv;
  bool upright = false;
};

struct RunFlags {
  ProgramFlags program;
  FeedFlags inputs;
  std::vector<Binding> fetches;
  ExecutorOptions executor;
  RunOptions run;
  bool json = false;
};

struct ExploreFlags {
  ProgramFlags program;
  FeedFlags inputs;
  ExploreOptions options;
  std::vector<std::string> run_flags;  // The words of those that `run` takes too.
};

struct KernelsFlags {
  std::vector<std::string> names;  // If empty, all.
  std::vector<std::string> plugins;
  bool markdown = false;
};

Kernels load_plugins(const std::vector<std::string>& plugins);
// With its plugins' kernels.
Program load_program(const ProgramFlags& flags);
// Whether it names a file that ends in .sl or begins with "#!".
bool is_script(const std::string& word);
Feeds gather_feeds(const Program& program, const std::string& entry, const FeedFlags& flags);

int run_command(const RunFlags& flags, Watchdog& watchdog);
int explore_command(const ExploreFlags& flags);
int convert_command(const ConvertFlags& flags);
int fmt_command(const FmtFlags& flags);
int kernels_command(const KernelsFlags& flags);

// Says what went wrong on standard error, and returns the exit status for it.
int report_failure(const std::exception_ptr& failure);
// A line for each, as `name = value`.
std::string results_text(const Results& results);

using Command = std::function<int(Watchdog&)>;

// Asking for help or the version gives a command too. Throws InvalidInput for bad usage.
Command parse_command_line(int argc, const char* const* argv);

}  // namespace sluice::cli
