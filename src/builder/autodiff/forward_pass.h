// The part of the path that a gradient depends on. The search goes backwards from the outputs and
// stops at the inputs, so its cost does not grow with the ops before the inputs.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "builder/core/draft.h"

namespace sluice::building {

class ForwardPass {
 public:
  using Variables = std::unordered_set<const Variable*>;

  // A step with its values as gradients see them. An open loop's argument resolves to the value
  // from before the loop, unless it belongs to an input that the loop writes.
  struct Node {
    Step* step;
    // For an op without regions, one for each operand, and null for a constant.
    std::vector<Value*> in;
    std::vector<Value*> out;
  };

  // Inlines the calls through which the outputs depend on the inputs.
  ForwardPass(Draft& draft, const std::vector<Variable*>& outputs,
              const std::vector<Variable*>& inputs, const std::string& origin);

  // Whether it is an input, or is computed from one in floats.
  bool is_active(const Value* value) const { return active_.contains(value); }
  // Whether the value's gradient must be propagated through the op that made it.
  bool passes_gradient(const Value* value) const {
    return derived_.contains(value) && !sources_.contains(value);
  }
  // For a step with regions that passes a gradient: the variables that are active anywhere in it.
  const Variables& active_within(const Step& step) const { return within_.at(&step); }
  // Whether it is a channel on which something active may be sent.
  bool carries_active(const Variable* variable) const { return channels_.contains(variable); }
  // How many of the open loops are around the position.
  size_t loops_around(const Position& position) const;
  // Whether the value's variable may have changed between the step and the current point.
  bool may_be_lost(const Value& value, const Step& step) const;

  std::vector<Node> nodes;  // The latest first.
  std::vector<Value*> outputs;
  std::vector<Value*> inputs;  // Null for one that the outputs do not depend on.
  std::vector<Body*> loops;    // The open ones, outermost first.

 private:
  using Values = std::unordered_set<const Value*>;

  bool is_carried(const Value& value) const;
  Value* resolve(ir::Value* operand) const;
  Value* current(Variable* variable) const;
  bool is_outdated_copy(const Op& op, const Value& source) const;
  Node node_of(Step& step) const;
  void add_maker(const Value* value);
  void find(bool through_history);
  void reach(Value* value, bool through_history);
  void settle_inputs();
  void add_senders();
  void activate(const Node& node);

  Path& path_;
  std::vector<Variable*> input_variables_;
  Variables wanted_;
  Position computed_at_;  // Of the latest output.

  // The latest first.
  std::map<Position, Step*, std::greater<>> waiting_;
  std::unordered_set<const Step*> seen_;
  // For each input's variable, the latest of its values that the outputs depend on. Null if that
  // is from before a loop that writes the variable.
  std::unordered_map<const Variable*, Value*> found_;
  // The position of the earliest input, once all are known. Earlier steps depend on no input.
  std::optional<Position> horizon_;
  Values reached_;  // The outputs depend on them.
  Values active_;
  Values derived_;  // They are computed from active ones.
  Values sources_;  // Inputs at which gradients end.
  Variables channels_;
  std::unordered_map<const Step*, Variables> within_;
};

}  // namespace sluice::building
