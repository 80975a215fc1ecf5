// Carries values from inside a finished loop or branch (the root) to its backward pass. Each value
// has its own list, which starts empty before the root. The forward pass appends to the list, and
// the backward pass, which visits the same places in reverse order, pops from it.
#pragma once

#include <unordered_map>
#include <vector>

#include "builder/core/draft.h"

namespace sluice::building {

// A point of the forward pass: before `next`, in `list`.
struct Place {
  static Place before(Ops& list, Ops::iterator op) { return {&list, op}; }
  static Place after(Ops& list, Ops::iterator op) { return {&list, std::next(op)}; }
  static Place start_of(Ops& list) { return {&list, list.begin()}; }

  Ops* list;
  Ops::iterator next;
};

class Tape {
 public:
  Tape(Draft& draft, Step& root, Origin origin) : draft_(draft), root_(root), origin_(origin) {}

  // Sets the op that is the root's backward pass. Call it before requesting values inside that op.
  // Later calls, for nested ops, are ignored.
  void play_in(const Step& backward) {
    if (backward_ == nullptr) backward_ = &backward;
  }

  // The variable's value at `place`. The current point must run once for each time `place` did.

  Var value_at(const Place& place, Variable* variable);
  // The same, but appends to the list at `later`, which is always reached from `place`. Appending
  // at once would separate ops that the optimizer could fuse.
  Var value_at(const Place& place, Variable* variable, const Place& later);
  Var computed_at(const Place& place, std::string_view kernel, std::vector<ir::Value*> in,
                  const Attributes& attributes);
  // Whether a run of `region` came as far as the place.
  Var came_to(const Place& place, Ops& region);
  // How many iterations the loop began. The current point corresponds to the point after the loop.
  Var turns_of(Ops& list, Ops::iterator loop);

  // A variable that the root does not write. This may be asked anywhere.
  Var outer(Variable* variable);

  // Call last. If only a tensor's sizes are read, iterations with equal sizes share one saved
  // tensor.
  void finish();

 private:
  Op call(std::string_view kernel, std::vector<ir::Value*> in, const Attributes& attributes,
          Variable* out = nullptr);
  ir::Value* use(Variable* variable) { return draft_.path.new_value(variable); }
  Variable* make_variable(Type type, std::string hint);
  Op& insert(const Place& place, Op op);
  Variable* new_list(const Type& item, const std::string& hint);
  Var take_last(Variable* list);

  Draft& draft_;
  Step& root_;
  Origin origin_;
  const Step* backward_ = nullptr;
  std::unordered_map<const Variable*, Variable*> outer_;
  std::unordered_map<const Variable*, Op*> appends_;  // By the variable that takes the item.
};

}  // namespace sluice::building
