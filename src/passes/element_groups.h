// Chooses the ops that can become one pass over memory.
#pragma once

#include <vector>

#include "passes/rewriter.h"

namespace sluice::passes {

// Ops of one span, in order, that can all be done at the last one. Their results are likely to have
// one shape, so broadcasting repeats no work. All are elementwise, sum_like or expand_like, except
// perhaps the first.
struct ElementGroup {
  std::vector<Op*> members;
  bool has_head = false;  // The first is a kernel that takes the others as its epilogue.
  // Ops among the members that copy the head's extra results. They must move after the last member.
  std::vector<const Op*> followers;
};

// Every eligible op of the list is in exactly one group. Copies must already be propagated.
std::vector<ElementGroup> find_element_groups(ir::Ops& ops);

// A literal that a fused kernel holds itself, rather than taking it as an argument.
inline bool is_scalar_literal(const Value& value) {
  return value.is_literal() && value.type.is_scalar();
}

}  // namespace sluice::passes
