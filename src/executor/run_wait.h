// Kernels and callbacks may wait for runs, and hold their threads meanwhile. The process keeps a
// list of such waits, over all its executors, in order to refuse one that could never end.
#pragma once

#include <optional>
#include <string_view>

namespace sluice {

class RunState;

// Lives while the calling thread waits for a run, or is about to.
class RunWait {
 public:
  explicit RunWait(const RunState& awaited);
  RunWait(const RunWait&) = delete;
  RunWait& operator=(const RunWait&) = delete;
  ~RunWait();

  // Why the run could never end if this thread waited for it. The thread must then not wait.
  std::optional<std::string_view> refusal() const { return refusal_; }

 private:
  bool listed_ = false;
  std::optional<std::string_view> refusal_;
};

}  // namespace sluice
