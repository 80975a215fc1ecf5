// Runs what a builder holds, and says where it refuses.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "sluice/builder.h"
#include "sluice/executor.h"

namespace sluice::built {

// The results of the program as "name = value" on one line, after what it prints.
inline std::string outcome(const Program& program, Feeds feeds = {}, std::string entry = "main") {
  std::string text;
  const auto add = [&](std::string_view line) {
    text += (text.empty() ? "" : "; ") + std::string(line);
  };
  const Results results =
      Executor({.workers = 2, .log_level = LogLevel::kOff})
          .run(program, std::move(feeds), {.entry = std::move(entry), .on_print = add});
  for (const auto& [name, value] : results) add(name + " = " + to_string(value));
  return text;
}

inline std::string outcome(const std::function<void(Builder&)>& write) {
  Builder b;
  write(b);
  return outcome(b.build());
}

// The message with which `write`, or building what it wrote, is refused.
inline std::string refusal(const std::function<void(Builder&)>& write) {
  try {
    Builder b;
    write(b);
    b.build();
  } catch (const InvalidProgram& error) {
    return error.what();
  }
  return "nothing was refused";
}

// "file:line:" of the line that many below the caller's. Compilers disagree on which that is inside
// a macro call of several lines.
inline std::string line_below(int lines, Origin here = {}) {
  return std::string(here.file) + ":" + std::to_string(here.line + lines) + ":";
}

inline Tensor floats(const std::vector<float>& values) { return {{std::ssize(values)}, values}; }

}  // namespace sluice::built
