#pragma once

#include <mutex>
#include <string_view>

namespace sluice {

class RunState;

// Passes on the lines that a run's blocks write, one at a time, until the run is aborted.
class RunOutput {
 public:
  explicit RunOutput(const RunState& run) : run_(run) {}

  void print(std::string_view line);
  void progress(std::string_view line);

 private:
  const RunState& run_;
  std::mutex mutex_;
};

}  // namespace sluice
