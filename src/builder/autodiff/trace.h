// The ops that have run by the current point of a block, as a graph of values: one for each time
// that a variable is written.
#pragma once

#include <cstdint>
#include <deque>
#include <set>
#include <unordered_map>
#include <vector>

#include "builder/core/draft.h"

namespace sluice::building {

class Trace {
 public:
  struct Step;

  struct Value {
    Variable* variable;
    Step* maker = nullptr;  // None for a param, or if gradients end here.
    int loops = 0;          // The open loops around its maker.
    bool replaced = false;  // Its variable has been written or moved since.
    bool reached = false;   // The outputs depend on it.
    bool active = false;    // It is an input, or is derived.
    bool derived = false;   // It is computed from an active value, in floats.
    bool carried = false;   // It is what an input holds as a turn begins, in a loop that writes it.
    // Counts of the steps up to its maker, and up to the next that writes its variable.
    size_t made_at = 0;
    size_t overwritten_at = SIZE_MAX;
  };

  // One op. A finished loop, branch or go body is a single step, and a scope is its ops.
  struct Step {
    Region* region;  // The innermost open one around it.
    Ops* list;
    Ops::iterator op;
    int loops;               // The open loops around it.
    std::vector<Value*> in;  // For an op without bodies, one per input, and null for a literal.
    std::vector<Value*> out;
  };

  // Inlines the calls through which the outputs depend on the inputs.
  Trace(Draft& draft, const std::vector<Variable*>& outputs, const std::vector<Variable*>& inputs,
        const std::string& origin);

  // Whether a variable may no longer hold the value when the current point is reached.
  bool may_be_lost(const Value& value, const Step& step) const {
    return value.replaced || step.loops < static_cast<int>(loops.size());
  }
  // Whether the gradient of the step's results has to go on to its inputs.
  static bool passes_gradient(const Step& step);

  std::deque<Step> steps;
  std::vector<Value*> outputs;
  std::vector<Value*> inputs;  // Null for one that the outputs do not depend on.
  std::vector<Region*> loops;  // The open ones, outermost first.

 private:
  void record(Draft& draft);
  void record(Ops& ops, std::span<Region* const> open);
  void add_step(Ops& ops, Ops::iterator op);
  Value* value_of(Variable* variable);
  void enter_loop(Region& loop);
  void cut_outdated_copies();
  void find_inputs();
  void find_active();
  void activate(Step& step);

  std::vector<Variable*> input_variables_;
  std::deque<Value> values_;
  Ops headers_;
  Region* region_ = nullptr;
  std::unordered_map<const Variable*, Value*> current_;
  std::set<const Variable*> active_channels_;
};

// Replaces a call with the ops of its block. Throws InvalidProgram, at `origin`, if it cannot.
void inline_call(Draft& draft, const Trace::Step& step, const std::string& origin);

}  // namespace sluice::building
