// What a pass edits one list of ops with. It keeps the counts of uses and the makers right.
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
// Whether it is a pure call of the kernel. Null is not.
bool calls(const Op* op, std::string_view kernel);
// Of a pure op: false only if no run can fail in it, other than for memory.
bool may_fail(const Op& op);
bool has_known_sizes(const Value& value);
// Whether it is a scalar constant with that value. Zero means +0.
bool is_scalar_of(const Value& value, double number);
// Whether it is a pure call whose result shares its operand's elements, in their order.
bool is_reshaping(const Op* op);
// Takes the sizes that are known now that more operands are. Throws Error if the op must fail.
void refine_sizes(Op& op);
// Whether no op between the two, which are in this order in one span, may fail or has effects.
bool are_adjacent(const Op& first, const Op& second);
// Whether `op` can be done at a later op instead, without a failure or an effect changing places
// with it. Both of these hold while a Rewriter has the list.
bool can_sink(const Op& op, const Op& to);
// Whether it is a pure call of conv, conv_transpose, or a fused form of conv.
bool is_convolution(const Op* op);
bool gives_channels_last(const Op& convolution);
// The user's kernels whose work the op does.
std::vector<SiteId> parts_of(const Op& op);
// Of a transpose: for each axis of the result, that of the operand.
std::vector<int64_t> permutation_of(const Op& transpose);
Op copy_op(Value* to, Value* from, SiteId site);

class Rewriter {
 public:
  Rewriter(ir::Block& block, const Registry& kernels, ir::Ops& ops);

  ir::Block& block() const { return block_; }
  ir::Ops& ops() const { return ops_; }
  // Calls `rule` on each op in order, after pointing its operands past copies and at constants.
  // The rule may change that op and those before it. What it emits is not visited. If call() throws
  // in it, the op is passed over; so a rule makes its calls before it changes any op.
  void visit(FunctionRef<void(Op&)> rule);
  Op& current() const { return *at_; }

  // The pure op that defines the value, if that is in the current op's span. Its operands may then
  // be read here.
  Op* maker_of(const Value* value) const;
  bool can_sink(const Op& op) const { return passes::can_sink(op, *at_); }
  // The maker of an operand, if it can sink, has one result, and nothing else needs that.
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
  // An earlier op, whose results nothing reads any more.
  void erase(Op& op);

  // Makes the current op `fused`, which does the work of `members`: ops of this list in their
  // order, the current one last. The others are erased. `results` are those of their values that
  // `fused` gives, in the place of its own first results; nothing else may need any other. If all
  // that the members read from outside is among its operands or is a literal, it stands for them
  // (see ir::Unfused). Otherwise it must fail just as the first member does, and no other may.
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
