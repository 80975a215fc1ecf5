// The kinds of flag that several subcommands have.
#pragma once

#include <CLI/CLI.hpp>

#include <cmath>

#include "commands.h"
#include "flag_values.h"

namespace sluice::cli {

using Setter = std::function<void(const std::string&)>;

// Values are read here rather than by CLI11, which takes "010" as 8 and "-1" as a huge number.
inline CLI::Option* add_value(CLI::App& app, const std::string& flag,
                              const std::string& placeholder, const std::string& help,
                              const Setter& set) {
  auto set_each = [flag, set](const CLI::results_t& values) {
    for (const std::string& value : values) {
      try {
        set(value);
      } catch (const std::invalid_argument& wanted) {
        throw CLI::ValidationError(flag + " takes " + wanted.what() + ", not \"" + value + '"');
      }
    }
    return true;
  };
  return app.add_option(flag, CLI::callback_t(set_each), help)->type_name(placeholder);
}

inline CLI::Option* add_bindings(CLI::App& app, const std::string& flag, const std::string& form,
                                 const std::string& help, std::vector<Binding>& bindings) {
  auto add = [form, &bindings](const std::string& text) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) bad_value(form);
    bindings.push_back({text.substr(0, equals), text.substr(equals + 1)});
  };
  return add_value(app, flag, form, help, add)->take_all();
}

inline void add_file(CLI::App& app, const std::string& name, const std::string& help,
                     std::string& file) {
  add_value(app, name, "", help, [&file](const std::string& text) { file = text; })->required();
}

inline void add_plugins(CLI::App& app, std::vector<std::string>& plugins) {
  add_value(app, "--plugin", "LIB.so", "Load kernels from a shared library, running its code",
            [&plugins](const std::string& text) { plugins.push_back(text); })
      ->take_all();
}

inline constexpr const char* kEncodings =
    "Source (.sl), text (.pbtxt, .txtpb, .textproto), JSON (.json) or binary";

inline void add_format(CLI::App& app, const std::string& flag, const std::string& help,
                       std::optional<Program::Format>& format) {
  add_value(app, flag, "source|text|json|binary", help, [&format](const std::string& text) {
    using enum Program::Format;
    format = one_of<Program::Format>(
        text, {{"source", kSource}, {"text", kText}, {"json", kJson}, {"binary", kBinary}});
  });
}

inline void add_program_flags(CLI::App& app, ProgramFlags& flags,
                              const std::string& name = "PROGRAM") {
  add_file(app, name, std::string(kEncodings) + "; - is standard input", flags.file);
  add_format(app, "--format", "The program's encoding, whatever its name (default for -: source)",
             flags.format);
  add_plugins(app, flags.plugins);
}

inline void add_entry(CLI::App& app, std::string& entry) {
  add_value(app, "--entry", "BLOCK", "The block to run (default: main)",
            [&entry](const std::string& text) { entry = text; });
}

inline void add_seed(CLI::App& app, uint64_t& seed, const std::string& otherwise) {
  add_value(app, "--seed", "N", "The seed of random kernels (default: " + otherwise + ")",
            [&seed](const std::string& text) {
              seed = number_in<uint64_t>(text, 0, "a whole number from 0");
            });
}

inline CLI::Option* add_seconds(CLI::App& app, const std::string& flag, const std::string& help,
                                std::optional<Seconds>& seconds) {
  return add_value(app, flag, "SECONDS", help, [&seconds](const std::string& text) {
    seconds = Seconds(number_in(text, std::nextafter(0.0, 1.0), "a number of seconds above 0"));
  });
}

inline CLI::Option* add_count(CLI::App& app, const std::string& flag, const std::string& help,
                              int64_t& count) {
  return add_value(app, flag, "N", help + " (default: " + std::to_string(count) + ")",
                   [&count](const std::string& text) {
                     count = number_in<int64_t>(text, 1, "a whole number from 1");
                   });
}

inline void add_memory_limit(CLI::App& app, int64_t& bytes) {
  add_value(app, "--memory-limit", "SIZE",
            "The most memory that the program may hold, such as 512M or 4G",
            [&bytes](const std::string& text) { bytes = bytes_in(text); });
}

}  // namespace sluice::cli
