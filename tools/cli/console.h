// Standard output and standard error.
#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <string_view>

#include "sluice/error.h"

namespace sluice::cli {

// The reader closed the output, as `head` does. This is not reported as an error.
class OutputClosed : public Error {
 public:
  OutputClosed() : Error("standard output was closed") {}
};

// Unbuffered, so that a line is out even if the process is killed. Throws OutputClosed or Error.
void write_output(std::string_view text);
// Writes to standard error, ignoring failures.
void write_diagnostic(std::string_view text);
// Writes the message to standard error, with "error:" in it exactly once.
void report_error(std::string_view message);

// The latest progress on standard error: rewritten in place on a terminal, and otherwise as a plain
// line about once a second. The last one always shows. Any thread may call it.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { finish(); }

  void update(std::string_view line);
  // Erases the line from a terminal, to make room for other output.
  void hide();
  void finish();

 private:
  void show();

  std::mutex mutex_;
  bool in_place_;
  std::string line_;
  bool shown_ = true;
  bool on_screen_ = false;
  std::chrono::steady_clock::time_point next_show_;
};

}  // namespace sluice::cli
