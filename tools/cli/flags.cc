// Every subcommand. To add a subcommand, write an add_NAME function and list it below.
#include <CLI/CLI.hpp>

#include <memory>

#include "commands.h"
#include "console.h"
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
  CLI::App& app;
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
      "fmt", "Lay out source files, keeping their comments",
      [&parsing, flags] { parsing.chosen = [flags](Watchdog&) { return fmt_command(*flags); }; });
  app.add_option("FILE", flags->files, "Without any, or as -, standard input")->type_name("");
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
      parsing.add("import-fluid", "Make a program of a PaddlePaddle model", [&parsing, files] {
        parsing.chosen = [files](Watchdog&) {
          import_fluid(files->first).save(files->second);
          return kDone;
        };
      });
  add_file(app, "MODEL", "A folder, a __model__ file or a .pdmodel file", files->first);
  add_file(app, "OUT", "The program, in the format that its name asks for", files->second);
}

void add_import_onnx(Parsing& parsing) {
  struct Flags {
    std::string model, output;
    OnnxOptions options;
    Program::SaveOptions saving;
  };
  auto flags = std::make_shared<Flags>();
  CLI::App& app = parsing.add("import-onnx", "Make a program of an ONNX model", [&parsing, flags] {
    parsing.chosen = [flags](Watchdog&) {
      import_onnx(flags->model, flags->options).save(flags->output, flags->saving);
      return kDone;
    };
  });
  add_file(app, "MODEL", "An .onnx file", flags->model);
  add_file(app, "OUT", "The program, in the format that its name asks for", flags->output);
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
  add_count(app, "--schedules", "How many to try", flags->options.schedules)->group(group);
  add_count(app, "--max-steps", "Switches between blocks after which a schedule times out",
            flags->options.max_steps)
      ->group(group);
  app.add_flag_callback(
         "--leaks", [flags] { flags->options.leaks = true; },
         "Go on after the entry block returns, and report blocks that never end")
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
  auto plugins = std::make_shared<std::vector<std::string>>();
  auto markdown = std::make_shared<bool>(false);
  CLI::App& app = parsing.add("kernels", "List the kernels with their signatures",
                              [&parsing, plugins, markdown] {
                                parsing.chosen = [plugins, markdown](Watchdog&) {
                                  return kernels_command(*plugins, *markdown);
                                };
                              });
  add_plugins(app, *plugins);
  app.add_flag_callback(
      "--markdown", [markdown] { *markdown = true; }, "Write a page of the manual");
}

Command show(const std::string& text) {
  return [text](Watchdog&) {
    write_output(text);
    return kDone;
  };
}

std::string usage_error(const CLI::App& app, const CLI::ParseError& error) {
  if (!app.get_subcommands().empty()) {
    const std::vector<std::string> unknown = app.remaining(true);
    return (unknown.empty() ? error.what() : "unexpected argument \"" + unknown[0] + '"') +
           "\nSee: sluice " + app.get_subcommands()[0]->get_name() + " --help";
  }
  const std::vector<std::string> unknown = app.remaining();
  const std::string cause =
      unknown.empty() ? error.what() : "unknown command \"" + unknown[0] + '"';
  return cause + "\n\n" + app.help();
}

}  // namespace

Command parse_command_line(int argc, const char* const* argv) {
  CLI::App app("Runs programs of concurrent blocks that pass tensors over channels.", "sluice");
  app.footer(
      "Exit status: 0 done, 1 the program failed, 2 bad usage, program or input (nothing ran),\n"
      "3 deadlock, 124 timed out, 128 + the signal's number when interrupted.");
  app.set_version_flag("--version", "sluice " + std::string(version()));
  app.require_subcommand(1);
  Parsing parsing{app};
  add_log_level(app, parsing.log_level);
  const std::vector<std::pair<std::string_view, void (*)(Parsing&)>> commands{
      {"run", add_run},
      {"check", add_check},
      {"convert", add_convert},
      {"explore", add_explore},
      {"graph", add_graph},
      {"import-fluid", add_import_fluid},
      {"import-onnx", add_import_onnx},
      {"show", add_show},
      {"fmt", add_fmt},
      {"kernels", add_kernels}};
  // "#!/usr/bin/env sluice" gives the script's name where a command would be.
  std::vector<const char*> words(argv, argv + argc);
  const auto name_of = [](const auto& command) { return command.first; };
  if (argc > 1 && std::ranges::count(commands, argv[1], name_of) == 0 && is_script(argv[1])) {
    words.insert(words.begin() + 1, "run");
  }
  // Declaring every command's flags would be a tenth of a short run's time.
  const auto named = std::ranges::find(commands, argc > 1 ? words[1] : "", name_of);
  for (const auto& command : commands) {
    if (named == commands.end() || &command == &*named) command.second(parsing);
  }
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
