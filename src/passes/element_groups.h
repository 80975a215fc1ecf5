// Chooses the ops that can become one pass over memory.
#pragma once

#include <vector>

#include "passes/rewriter.h"

namespace sluice::passes {

// Ops of one span, in their order, that can all be done at the last one. Their results are likely
// to have one shape, so none repeats its work for the sake of a larger one. All are elementwise,
// sum_like or expand_like, except perhaps the first.
struct ElementGroup {
  std::vector<Op*> members;
  bool has_head = false;  // The first is a kernel that takes the others as its epilogue.
  // Copies of the head's further results that stand among the members, and must follow the last.
  std::vector<const Op*> followers;
};

// Every such op of the list is in exactly one group. The operands must point past copies.
std::vector<ElementGroup> find_element_groups(ir::Ops& ops);

// A literal that a fused kernel holds itself, rather than taking it as an argument.
inline bool is_scalar_literal(const Value& value) {
  return value.is_literal() && value.type.is_scalar();
}

}  // namespace sluice::passes
