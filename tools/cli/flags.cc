// Every subcommand. To add a subcommand, write an add_NAME function and list it in kSubcommands.
#include <CLI/CLI.hpp>

#include <array>
#include <memory>

#include "commands.h"
#include "console.h"
#include "man_page.h"
#include "run_flags.h"
#include "sluice/fluid.h"
#include "sluice/inspect.h"
#include "sluice/onnx.h"
#include "sluice/version.h"

namespace sluice::cli {
namespace {

void add_log_level(CLI::App& app, LogLevel& level) {
  add_value(app, "--log-level", "LEVEL", "trace, debug, info, warning (the default), error or off",
            [&level](const std::string& text) {
              using enum LogLevel;
              level = one_of<LogLevel>(text == "warn" ? "warning" : text, {{"trace", kTrace},
                                                                           {"debug", kDebug},
                                                                           {"info", kInfo},
                                                                           {"warning", kWarning},
                                                                           {"error", kError},
                                                                           {"off", kOff}});
            });
}

// What the subcommands share while the command line is parsed.
struct Parsing {
  CLI::App app;
  LogLevel log_level = LogLevel::kWarning;
  Command chosen;

  CLI::App& add(const std::string& name, const std::string& help, std::function<void()> choose) {
    CLI::App& command = *app.add_subcommand(name, help)->callback(std::move(choose));
    add_log_level(command, log_level);
    return command;
  }
};

void add_run(Parsing& parsing) {
  auto flags = std::make_shared<RunFlags>();
  CLI::App& app = parsing.add("run", "Run a program and print its results", [&parsing, flags] {
    flags->executor.log_level = parsing.log_level;
    parsing.chosen = [flags](Watchdog& watchdog) { return run_command(*flags, watchdog); };
  });
  add_run_flags(app, *flags);
}

void add_check(Parsing& parsing) {
  auto flags = std::make_shared<ProgramFlags>();
  CLI::App& app =
      parsing.add("check", "Report a program's errors without running it", [&parsing, flags] {
        parsing.chosen = [flags](Watchdog&) {
          load_program(*flags).check();
          return kDone;
        };
      });
  add_program_flags(app, *flags);
}

void add_weights_place(CLI::App& app, Program::SaveOptions& options) {
  add_value(app, "--weights", "inside|beside",
            "Keep large tensors in OUT, or in OUT.weights, which is mapped when it is loaded",
            [&options](const std::string& text) {
              options.weights_beside = one_of<bool>(text, {{"inside", false}, {"beside", true}});
            });
}

void add_convert(Parsing& parsing) {
  auto flags = std::make_shared<ConvertFlags>();
  CLI::App& app = parsing.add(
      "convert", "Rewrite a program as source, text, JSON or binary", [&parsing, flags] {
        parsing.chosen = [flags](Watchdog&) { return convert_command(*flags); };
      });
  add_program_flags(app, flags->program, "IN");
  add_file(app, "OUT", std::string(kEncodings) + "; - is standard output", flags->output);
  add_format(app, "--to", "The encoding for - (default: source)", flags->format);
  add_weights_place(app, flags->saving);
}

void add_fmt(Parsing& parsing) {
  auto flags = std::make_shared<FmtFlags>();
  CLI::App& app = parsing.add(
      "fmt", "Format source files, keeping their comments",
      [&parsing, flags] { parsing.chosen = [flags](Watchdog&) { return fmt_command(*flags); }; });
  app.add_option("FILE", flags->files, "Source files; without any, or for -, standard input")
      ->type_name("");
  CLI::Option* write = app.add_flag_callback(
      "-w,--write", [flags] { flags->write = true; }, "Replace the files instead of printing them");
  app.add_flag_callback(
         "--check", [flags] { flags->check = true; },
         "Only name the files that would change; the status is 1 if there are any")
      ->excludes(write);
}

void add_import_fluid(Parsing& parsing) {
  auto files = std::make_shared<std::pair<std::string, std::string>>();
  CLI::App& app =
      parsing.add("import-fluid", "Convert a PaddlePaddle model to a program", [&parsing, files] {
        parsing.chosen = [files](Watchdog&) {
          import_fluid(files->first).save(files->second);
          return kDone;
        };
      });
  add_file(app, "MODEL", "A folder, a __model__ file or a .pdmodel file", files->first);
  add_file(app, "OUT", "The program, in the encoding that its extension names", files->second);
}

void add_import_onnx(Parsing& parsing) {
  struct Flags {
    std::string model, output;
    OnnxOptions options;
    Program::SaveOptions saving;
  };
  auto flags = std::make_shared<Flags>();
  CLI::App& app =
      parsing.add("import-onnx", "Convert an ONNX model to a program", [&parsing, flags] {
        parsing.chosen = [flags](Watchdog&) {
          import_onnx(flags->model, flags->options).save(flags->output, flags->saving);
          return kDone;
        };
      });
  add_file(app, "MODEL", "An .onnx file", flags->model);
  add_file(app, "OUT", "The program, in the encoding that its extension names", flags->output);
  add_value(app, "--shape", "INPUT=SIZES", "An input's shape, such as 1,3,-1,-1; -1 is any size",
            [flags](const std::string& text) {
              const std::string wanted = "a name and its sizes, such as x=1,3,-1,-1";
              const size_t equals = text.rfind('=');
              if (equals == std::string::npos) bad_value(wanted);
              const std::vector<int64_t> sizes = sizes_in(text.substr(equals + 1), wanted);
              if (sizes.size() > Shape::kMaxRank) bad_value(wanted);
              flags->options.shapes[text.substr(0, equals)] = Shape(sizes);
            })
      ->take_all();
  add_value(app, "--state", "FILE", "A safetensors file of weights to use instead of the model's",
            [flags](const std::string& text) { flags->options.state = not_empty(text, "a file"); });
  add_weights_place(app, flags->saving);
}

// The flags that were given, but for the subcommand's own, as words for another command.
std::vector<std::string> given_flags(const CLI::App& app, const std::string& own_group) {
  std::vector<std::string> words;
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_positional() || option->get_group() == own_group) continue;
    for (const std::string& value : option->results()) {
      words.push_back(option->get_name());
      if (option->get_expected_min() > 0) words.push_back(value);
    }
  }
  return words;
}

void add_explore(Parsing& parsing) {
  const std::string group = "The search";
  auto flags = std::make_shared<ExploreFlags>();
  CLI::App& app =
      parsing.add("explore", "Look for a schedule under which a program fails or hangs",
                  [&parsing, flags, group] {
                    const CLI::App& given = *parsing.app.get_subcommand("explore");
                    flags->run_flags = given_flags(given, group);
                    flags->options.vary_seed = given.count("--seed") == 0;
                    parsing.chosen = [flags](Watchdog&) { return explore_command(*flags); };
                  });
  add_program_flags(app, flags->program);
  add_count(app, "--schedules", "How many schedules to try", flags->options.schedules)
      ->group(group);
  add_count(app, "--max-steps", "Switches between blocks after which a schedule times out",
            flags->options.max_steps)
      ->group(group);
  app.add_flag_callback(
         "--leaks", [flags] { flags->options.leaks = true; },
         "Keep running after the entry block returns, and report blocks that never end")
      ->group(group);
  app.add_flag_callback(
         "--early-timeouts", [flags] { flags->options.early_timeouts = true; },
         "Let a sleep or timeout of any length end while a block could run")
      ->group(group);
  add_feed_flags(app, flags->inputs);
  add_entry(app, flags->options.entry);
  add_seed(app, flags->options.seed, "another for each schedule");
  add_memory_limit(app, flags->options.memory_limit);
}

void add_graph(Parsing& parsing) {
  auto flags = std::make_shared<RunFlags>();
  CLI::App& app = parsing.add(
      "graph", "Write a program's blocks and channels as Graphviz DOT", [&parsing, flags] {
        parsing.chosen = [flags](Watchdog&) {
          write_output(to_dot(load_program(flags->program), flags->run.entry));
          return kDone;
        };
      });
  add_program_flags(app, flags->program);
  add_entry(app, flags->run.entry);
}

void add_show(Parsing& parsing) {
  auto flags = std::make_shared<ProgramFlags>();
  auto optimized = std::make_shared<bool>(false);
  CLI::App& app = parsing.add(
      "show", "Print a program as source, with large constants abridged", [=, &parsing] {
        parsing.chosen = [=](Watchdog&) {
          const Program program = load_program(*flags);
          write_output(*optimized ? to_optimized_pseudocode(program) : to_pseudocode(program));
          return kDone;
        };
      });
  add_program_flags(app, *flags);
  app.add_flag_callback(
      "--optimized", [optimized] { *optimized = true; }, "Print the plan that the optimizer makes");
}

void add_kernels(Parsing& parsing) {
  auto flags = std::make_shared<KernelsFlags>();
  CLI::App& app = parsing.add("kernels", "Describe the kernels, or those named", [&parsing, flags] {
    parsing.chosen = [flags](Watchdog&) { return kernels_command(*flags); };
  });
  app.add_option("NAME", flags->names, "Kernels to describe (default: all)")->type_name("");
  add_plugins(app, flags->plugins);
  app.add_flag_callback(
      "--markdown", [flags] { flags->markdown = true; }, "Write a page of the manual");
}

Command show(const std::string& text) {
  return [text](Watchdog&) {
    write_output(text);
    return kDone;
  };
}

void add_help(Parsing& parsing);

struct Subcommand {
  std::string_view name;
  void (*add)(Parsing&);
};

constexpr std::array<Subcommand, 11> kSubcommands{{{"run", add_run},
                                                   {"check", add_check},
                                                   {"convert", add_convert},
                                                   {"explore", add_explore},
                                                   {"graph", add_graph},
                                                   {"import-fluid", add_import_fluid},
                                                   {"import-onnx", add_import_onnx},
                                                   {"show", add_show},
                                                   {"fmt", add_fmt},
                                                   {"kernels", add_kernels},
                                                   {"help", add_help}}};

bool is_subcommand(std::string_view word) {
  return std::ranges::count(kSubcommands, word, &Subcommand::name) > 0;
}

// Declaring every subcommand's flags would be a tenth of a short run's time, so if `first_word`
// names a subcommand, only that one is declared.
void declare(Parsing& parsing, std::string_view first_word = {}) {
  CLI::App& app = parsing.app;
  app.name("sluice");
  app.description("Runs programs of concurrent blocks that pass tensors over channels.");
  app.footer(
      "Exit status: 0 done, 1 the program failed, 2 bad usage, program or input (nothing ran),\n"
      "3 deadlock, 124 timed out, 128 + the signal's number when interrupted.");
  app.set_version_flag("--version", "sluice " + std::string(version()));
  app.require_subcommand(1);
  add_log_level(app, parsing.log_level);
  for (const Subcommand& command : kSubcommands) {
    if (command.name == first_word || !is_subcommand(first_word)) command.add(parsing);
  }
}

std::string unknown_command(const CLI::App& app, const std::string& word) {
  return "unknown command \"" + word + "\"\n\n" + app.help();
}

// `command` may be empty.
std::string help_text(const std::string& command, bool as_man_page) {
  Parsing whole;
  declare(whole);
  if (as_man_page) return man_page(whole.app);
  if (command.empty()) return whole.app.help();
  if (!is_subcommand(command)) throw InvalidInput(unknown_command(whole.app, command));
  return whole.app.get_subcommand(command)->help(whole.app.get_name());
}

void add_help(Parsing& parsing) {
  auto command = std::make_shared<std::string>();
  auto as_man_page = std::make_shared<bool>(false);
  CLI::App& app = parsing.add("help", "Describe a command and its flags", [=, &parsing] {
    parsing.chosen = show(help_text(*command, *as_man_page));
  });
  CLI::Option* name = app.add_option("COMMAND", *command, "Without one, list the commands");
  name->type_name("");
  app.add_flag_callback(
         "--man", [as_man_page] { *as_man_page = true; }, "Write the man page, as roff")
      ->excludes(name);
}

std::string usage_error(const CLI::App& app, const CLI::ParseError& error) {
  if (!app.get_subcommands().empty()) {
    const std::vector<std::string> unknown = app.remaining(true);
    return (unknown.empty() ? error.what() : "unexpected argument \"" + unknown[0] + '"') +
           "\nSee: sluice " + app.get_subcommands()[0]->get_name() + " --help";
  }
  const std::vector<std::string> unknown = app.remaining();
  return unknown.empty() ? error.what() + ("\n\n" + app.help()) : unknown_command(app, unknown[0]);
}

}  // namespace

Command parse_command_line(int argc, const char* const* argv) {
  // "#!/usr/bin/env sluice" gives the script's name where a command would be.
  std::vector<const char*> words(argv, argv + argc);
  if (argc > 1 && !is_subcommand(argv[1]) && is_script(argv[1])) {
    words.insert(words.begin() + 1, "run");
  }
  Parsing parsing;
  declare(parsing, argc > 1 ? words[1] : "");
  CLI::App& app = parsing.app;
  try {
    app.parse(static_cast<int>(words.size()), words.data());
  } catch (const CLI::CallForHelp&) {
    return show(app.help());
  } catch (const CLI::CallForVersion& line) {
    return show(std::string(line.what()) + '\n');
  } catch (const CLI::ParseError& error) {
    throw InvalidInput(usage_error(app, error));
  }
  return parsing.chosen;
}

}  // namespace sluice::cli
