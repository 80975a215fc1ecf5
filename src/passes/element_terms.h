#pragma once

#include <unordered_map>
#include <utility>

#include "kernels/math/element_program.h"
#include "passes/element_groups.h"

namespace sluice::passes {

// Turns elementwise ops into an ElementProgram, whose arguments and results are in the order given.
class ElementTerms {
 public:
  bool knows(const Value* value) const { return terms_.contains(value); }
  void add_argument(const Value* value) { terms_.emplace(value, builder_.argument(value->type)); }
  // Its operands are scalar literals, arguments, or results of earlier ops.
  void add_op(const Op& op) {
    std::vector<Term> in;
    in.reserve(op.in.size());
    for (const Value* value : op.in) {
      in.push_back(is_scalar_literal(*value) ? builder_.constant(value->constant)
                                             : terms_.at(value));
    }
    terms_.emplace(op.out[0], op.kernel->elementwise  ? builder_.call(*op.kernel, op.checked, in,
                                                                      op.out[0]->type.dtype())
                              : op.text == "sum_like" ? builder_.sum_like(in[0], in[1])
                                                      : builder_.expand_like(in[0], in[1]));
  }
  void add_result(const Value* value) { builder_.add_result(terms_.at(value), value->type); }
  ElementProgram build() && { return std::move(builder_).build(); }

 private:
  using Term = ElementProgramBuilder::Term;

  ElementProgramBuilder builder_;
  std::unordered_map<const Value*, Term> terms_;
};

}  // namespace sluice::passes
