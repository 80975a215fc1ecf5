#pragma once

#include <unordered_map>
#include <vector>

#include "ir/ir.h"

namespace sluice::passes {

// The loops that each value of a block may vary with. Later edits to the block are not tracked.
class Invariants {
 public:
  explicit Invariants(const ir::Block& block);

  // How many of its enclosing loops, counted from the outermost, the value may vary with.
  size_t depth(const ir::Value* value) const;
  // Whether the value is a constant, or is invariant in the innermost loop around `at`.
  bool is_fixed(const ir::Value* value, const ir::Op& at) const {
    return value->constant.has_value() || depth(value) < span_depths_[at.span];
  }

 private:
  void visit(const ir::Ops& ops, size_t loops);

  std::unordered_map<const ir::Value*, size_t> depths_;  // Absent means 0.
  std::vector<size_t> span_depths_;
};

}  // namespace sluice::passes
