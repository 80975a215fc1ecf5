// The tools with which a pass edits a list of ops. They keep Value::uses and Value::maker correct.
#pragma once

#include <span>
#include <string_view>

#include "ir/ir.h"
#include "kernels/registry.h"

namespace sluice::passes {

using ir::Op;
using ir::Value;

// Whether the op is a kernel call without effects and without `ok`. Passes touch no other.
bool is_pure(const Op& op);
// Whether `op` is a pure call of the kernel. False for null.
bool calls(const Op* op, std::string_view kernel);
// For a pure op: false only if it can never fail, except by running out of memory.
bool may_fail(const Op& op);
bool has_known_sizes(const Value& value);
// Whether it is a scalar constant with that value. Zero means +0.
bool is_scalar_of(const Value& value, double number);
// Whether it is a pure call whose result shares its operand's elements, in their order.
bool is_reshaping(const Op* op);
// Refines the result sizes from what is now known of the operands. Throws Error if the op must
// fail.
void refine_sizes(Op& op);
// Whether no op between the two, which are in this order in one span, may fail or has effects.
bool are_adjacent(const Op& first, const Op& second);
// Whether `op` can move down to `to` without reordering failures or effects. This and
// are_adjacent() are valid only while a Rewriter has the list.
bool can_sink(const Op& op, const Op& to);
// Whether it is a pure call of conv, conv_transpose, or a fused form of conv.
bool is_convolution(const Op* op);
bool gives_channels_last(const Op& convolution);
// The user's kernels whose work the op does.
std::vector<SiteId> parts_of(const Op& op);
// For each axis of a transpose's result, the corresponding axis of its operand.
std::vector<int64_t> permutation_of(const Op& transpose);
Op copy_op(Value* to, Value* from, SiteId site);

class Rewriter {
 public:
  Rewriter(ir::Block& block, const Registry& kernels, ir::Ops& ops);

  ir::Block& block() const { return block_; }
  ir::Ops& ops() const { return ops_; }
  // Calls `rule` on each op in order, after propagating copies and constants into its operands. The
  // rule may change that op and earlier ones; the ops that it emits are not visited. If call()
  // throws inside the rule, the op is skipped, so a rule must make its calls before changing any
  // op.
  void visit(FunctionRef<void(Op&)> rule);
  Op& current() const { return *at_; }

  // The pure op that defines the value, if that is in the current op's span. Its operands may then
  // be read here.
  Op* maker_of(const Value* value) const;
  bool can_sink(const Op& op) const { return passes::can_sink(op, *at_); }
  // The op that defines an operand, if it can sink here and its only result has no other use.
  Op* absorbable(const Value* value) const;

  Value* constant(Tensor tensor);
  // A typed call with new temporaries as its results, at the current op's site, and in no list yet.
  // Throws Error if the kernel refuses the arguments.
  Op call(std::string_view kernel, std::vector<Value*> in, Attributes attributes = {});
  Op call(std::shared_ptr<const Kernel> kernel, std::vector<Value*> in, Attributes attributes = {});
  // Puts an op before the current one.
  Op& insert(Op op);
  Value* emit(std::string_view kernel, std::vector<Value*> in, Attributes attributes = {}) {
    return insert(call(kernel, std::move(in), std::move(attributes))).out[0];
  }
  void set_operands(Op& op, std::vector<Value*> in);
  // Makes the current op's results copies of equal values.
  void replace_by(std::span<Value* const> values);
  void replace_by(Value* value) { replace_by({&value, 1}); }
  // Puts a call in the place of the current op. It gives the same results, and fails in the same
  // way.
  void replace(Op op);
  // Erases an earlier op whose results are no longer read.
  void erase(Op& op);

  // Replaces the current op with `fused`, which does the work of `members`: ops of this list, in
  // order, ending with the current one. The other members are erased. `results` are the members'
  // values that become the first results of `fused`; no other value of theirs may have outside
  // uses. If every outside value that the members read is a literal or an operand of `fused`, the
  // members become its fallback (see ir::Unfused). Otherwise only the first member may fail, and
  // `fused` must fail in the same way.
  Op& fuse(std::span<Op* const> members, Op fused, std::vector<Value*> results);

 private:
  Value* best_form(Value* value);
  void put(Op op);

  ir::Block& block_;
  const Registry& kernels_;
  ir::Ops& ops_;
  ir::Ops::iterator at_;
};

// Visits every list of the block, outer ones first.
void rewrite(ir::Block& block, const Registry& kernels, FunctionRef<void(Rewriter&, Op&)> rule);

}  // namespace sluice::passes
