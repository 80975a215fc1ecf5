// Programs in the source language, for tests.
#pragma once

#include <gtest/gtest.h>

#include "sluice/executor.h"
#include "support/outcome.h"

namespace sluice {

inline Program from_source(const std::string& text) {
  return Program::parse(text, Program::Format::kSource, "t.sl");
}

// What the program prints and then its results, joined by "; "; or else its error.
inline std::string ending_of_source(const Program& program, bool optimize = true) {
  std::string output;
  const auto add = [&](std::string_view line) {
    output += (output.empty() ? "" : "; ") + std::string(line);
  };
  try {
    Executor executor({.workers = 2, .log_level = LogLevel::kOff, .optimize = optimize});
    for (const auto& [name, value] : executor.run(program, {}, {.on_print = add})) {
      add(name + " = " + to_string(value));
    }
  } catch (const Error& error) {
    add(error.what());
  }
  return output;
}

}  // namespace sluice
