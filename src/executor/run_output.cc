#include "executor/run_output.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/fail.h"
#include "executor/calling_run.h"
#include "executor/run_state.h"

namespace sluice {
namespace {

void print_to_stdout(std::string_view line) {
  const std::string whole = std::string(line) + '\n';
  if (std::fwrite(whole.data(), whole.size(), 1, stdout) != 1 || std::fflush(stdout) != 0) {
    fail("cannot write to standard output: {}", std::strerror(errno));
  }
}

// The interpreter catches only std::exception.
void call_host(const RunState& run, std::string_view name,
               const std::function<void(std::string_view)>& callback, std::string_view line) {
  const CallingRun calling(run);
  try {
    callback(line);
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    fail("{} threw something that is not a std::exception", name);
  }
}

}  // namespace

void RunOutput::print(std::string_view line) {
  const std::lock_guard lock(mutex_);
  if (run_.aborted()) return;
  const auto& callback = run_.options().on_print;
  callback ? call_host(run_, "on_print", callback, line) : print_to_stdout(line);
}

void RunOutput::progress(std::string_view line) {
  const std::lock_guard lock(mutex_);
  const auto& callback = run_.options().on_progress;
  if (callback && !run_.aborted()) call_host(run_, "on_progress", callback, line);
}

}  // namespace sluice
