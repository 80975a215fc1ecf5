#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/ir.h"

namespace sluice::language {

// The ops by which the loss of one gradients() depends on its inputs.
class LossSlice {
 public:
  // A value that the ops read and none of them makes, or an input.
  struct Leaf {
    const ir::Value* value;
    const ir::Op* first_reader;
  };
  // A loop or branch among the ops.
  struct Nested {
    std::vector<const ir::Value*> entering;
    std::vector<const ir::Value*> leaving;     // A subset of its merged values.
    std::unordered_set<const ir::Op*> needed;  // The ops within it that matter.
  };

  LossSlice(const ir::Block& block, const ir::Op& request, const Sites& sites);

  // The verifier gives no type to a merged value that is only passed on to another merge.
  const Type& type_of(const ir::Value& value) const;

  std::vector<const ir::Op*> ops;  // In their order.
  std::unordered_map<const ir::Op*, Nested> nested;
  std::vector<Leaf> leaves;
  // For each input, the latest of its values that the loss depends on; it is among the leaves.
  std::vector<const ir::Value*> inputs;
  // A loop or branch on the way that assigns an input, if there is one.
  const ir::Op* obstacle = nullptr;
  // Where the loss also depends on an earlier value of an input, if it does.
  Leaf stale_read{};
  const ir::Value* unused = nullptr;  // An input that the loss does not depend on.

 private:
  // Whether the value is computed in floats from an input. One input may be derived from another.
  bool is_derived(const ir::Value* value) const { return active_values_.contains(value); }
  bool is_input(const ir::Value* value) const;
  bool passes_activity(const ir::Op& op) const;
  void activate_containers(const ir::Op& op);
  void follow_all(const ir::Block& block);
  void note_values(const ir::Op& op);
  void follow(const ir::Ops& list);
  void follow_finished(const ir::Op& op);
  const Nested& slice_nested(const ir::Op& op, const std::unordered_set<const ir::Value*>& reached);
  void collect(const ir::Op& request);

  std::unordered_set<SiteId> around_;  // The request, and the ops and cases that hold it.
  // The inputs: in a first pass any value of their variables, and in a second just `inputs`.
  std::unordered_set<const ir::Variable*> wanted_;
  std::unordered_set<const ir::Value*> sources_;
  // What depends on an input in floats. The variables are as of the op being followed.
  std::unordered_set<const ir::Variable*> active_variables_;
  std::unordered_set<const ir::Value*> active_values_;
  std::vector<const ir::Op*> path_;  // The ops before the request that read something active.
  using Held = std::unordered_map<const ir::Variable*, const ir::Value*>;
  Held held_;                                       // As of the op being followed.
  std::unordered_map<const ir::Op*, Held> before_;  // The values on entry to each loop or branch.
  std::unordered_set<const ir::Value*> read_;
  std::unordered_map<const ir::Variable*, Type> widest_;
};

}  // namespace sluice::language
