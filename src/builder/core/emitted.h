// What a user's function has emitted, for those who call it more than once.
#pragma once

#include <string>
#include <vector>

#include "builder/core/draft.h"

namespace sluice::building {

// Construct it just before the call, and query it just after.
class EmittedOps {
 public:
  explicit EmittedOps(Draft& draft);

  // Equal for two calls that emit the same ops, whatever their arguments and random keys.
  std::string outline(const std::vector<Var>& args, const std::vector<Var>& results) const;
  // Whether they write to an outer variable or use an outer resource, and so may carry something
  // from one call to the next.
  bool keep_state(const std::vector<Var>& args) const;

 private:
  void walk(FunctionRef<void(const Op&)> visit) const;
  bool is_outer(const Variable* variable, const std::vector<Var>& args) const;

  const Draft& draft_;
  const int64_t began_;
  const int64_t earlier_ops_;  // Without speculative ones, which may yet be put among them.
};

}  // namespace sluice::building
