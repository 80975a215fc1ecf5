#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/ir.h"

namespace sluice::ir {

// Puts a block into SSA form. On entry each write must have its own value, but a read may name any
// value of its variable. Afterwards each read names its reaching definition, and merges exist.
void number_values(Block& block);

// The same for ops that are a part of a block, given in the order in which they run. An op that has
// been numbered before keeps the merges that it still needs.
class Numbering {
 public:
  // Both must outlive this.
  using ValueOf = FunctionRef<Value*(Variable*)>;

  // `before` returns a variable's value before the ops, and `make` creates a new value for it.
  Numbering(ValueOf before, ValueOf make) : before_(before), make_(make) {}

  void number(Op& op);
  void number(Ops& ops);
  // Also numbers the block's params and results.
  void number(Block& block);

 private:
  void define(Value* value, Op* maker);
  void define_results(Op& op);
  void read(Value*& value);
  void merge(const std::vector<Variable*>& variables, Op& op, std::vector<Value*>& merges);
  void number_regions(Op& op);

  ValueOf before_;
  ValueOf make_;
  std::unordered_map<const Variable*, Value*> initial_;
  std::unordered_map<const Variable*, Value*> current_;  // Null where it is still the initial one.
  std::vector<std::pair<const Variable*, Value*>> undo_;
};

}  // namespace sluice::ir
