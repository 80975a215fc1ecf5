// Which variables a go body takes from the func around it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/function_ref.h"
#include "language/errors.h"

namespace sluice::language {

// Follows the reads and writes of one func or go body, in the order of the text. A body captures
// the outer variables that it may read before it has assigned them.
class Captures {
 public:
  Captures(Captures* outer, Errors& errors) : outer_(outer), errors_(errors) {}

  // Reports an error if a go body has assigned its own copy since the variable was last assigned.
  void read(const std::string& name, Position position);
  void write(const std::string& name, Position position);
  // The rest of this branch is not reached.
  void end_path() { has_ended_ = true; }
  // One of `count` branches runs.
  void one_of(size_t count, FunctionRef<void(size_t)> visit);
  // For code that may not run, or may stop early.
  void maybe(FunctionRef<void()> visit);
  // The same for a loop body, whose reads may follow a go body of the previous iteration.
  void repeatedly(FunctionRef<void()> visit);

  // At the end of a go body: tells the func around it, and returns what the body captures.
  std::vector<std::string> finish();

 private:
  void take(const std::string& name, Position position);
  bool is_known(const std::string& name) const;

  Captures* outer_;
  Errors& errors_;
  std::unordered_set<std::string> known_;     // Some path to here has given it a value.
  std::unordered_set<std::string> assigned_;  // Assigned on every path to here.
  std::vector<std::string> assigned_in_order_;
  bool has_ended_ = false;
  std::vector<std::pair<std::string, Position>> captured_;
  // For each open loop, each variable's first use in an iteration: the position of a read, or
  // nullopt for a write.
  std::vector<std::map<std::string, std::optional<Position>>> first_uses_;
  std::map<std::string, Position> written_;
  std::unordered_map<std::string, Position> written_by_bodies_;
};

}  // namespace sluice::language
