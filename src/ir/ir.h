// The one form in which programs are built, verified, optimized and shown: ops of one shape, in
// regions, over values that are each defined once.
//
// Every value but a literal belongs to a variable, whose name messages and snapshots use. Where
// paths meet, the variable gets a new value: a loop's region takes an argument for each variable
// that the loop writes, and an op with regions gives a merged result for each. What flows into
// these is the variable's latest value on each path, so a jump needs no list of operands, which
// would grow with the product of the variables and the jumps.
#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "ir/kinds.h"
#include "ir/sites.h"
#include "kernels/kernel.h"
#include "sluice/tensor.h"

namespace sluice::building {
struct Body;
}

namespace sluice::ir {

struct Op;

struct Variable {
  std::string name;     // Empty for one that a pass made, which no snapshot holds.
  uint32_t number = 0;  // Its place among its block's variables.
};

struct Value {
  bool is_literal() const { return variable == nullptr; }
  // An optional operand that is not given, or a required one that is missing.
  bool is_absent() const { return is_literal() && literal.empty() && !constant.has_value(); }
  // As the program spells it.
  const std::string& text() const { return is_literal() ? literal : variable->name; }

  Variable* variable = nullptr;
  std::string literal;
  // Null for a literal, a param, and what a variable holds before it is first assigned.
  Op* maker = nullptr;
  bool is_merge = false;  // It is an argument of its maker's region, or a merged result.

  // Set by the verifier. `constant` is set for a literal, and may be for any value that never
  // changes.
  Type type = DType::kBool;
  Tensor constant;

  // For the passes: see passes/spans.h.
  int uses = 0;
  bool pinned = false;
};

// A tensor in a program. One that repeats a single value over a shape is expanded only on demand.
struct StoredTensor {
  StoredTensor() = default;
  StoredTensor(Tensor values, std::optional<Shape> fills = {})
      : values(std::move(values)), fills(fills) {}

  bool has_value() const { return values.has_value(); }
  Type type() const { return {values.dtype(), fills.value_or(values.shape())}; }
  Tensor whole() const;

  Tensor values;
  std::optional<Shape> fills;
};

using Ops = std::list<Op>;

struct Region {
  std::vector<Value*> arguments;
  Ops ops;
};

// The original ops that one fused kernel call replaces. They run instead if the call declines or
// fails, so that a failure is reported for the user's own op and line.
struct Unfused {
  std::vector<Value*> arguments;  // One for each of the call's.
  Ops ops;
  std::vector<Value*> results;  // For the call's first results.
};

struct Op {
  Kind kind;
  SiteId site = 0;
  std::string origin;  // Where a builder made it.
  std::string text;
  std::vector<Value*> in;
  std::vector<Value*> out;
  Value* ok = nullptr;
  Value* index = nullptr;
  Value* when = nullptr;  // The guard of a select's action.
  bool flag = false;
  bool over_list = false;  // For a select's action: in[0] is a list of channels.
  Attributes attributes;   // Also "capacity" and "reduction", for the ops that have those.
  std::vector<Type> elements;
  StoredTensor value;
  std::vector<Region> regions;
  std::vector<Value*> merged;
  std::string fault;  // Why a part of it could not be read.

  // For the builder.
  bool speculative = false;                 // Added by the builder itself, and dropped if unused.
  bool stops_gradient = false;              // Gradients treat its results as constants.
  const building::Body* go_body = nullptr;  // For a go op whose one region is to become its block.

  // For a kernel, from the verifier on.
  std::shared_ptr<const Kernel> kernel;
  CheckedAttributes checked;  // The attributes, with the kernel's fallbacks.

  // For the passes.
  uint32_t span = 0;
  uint32_t hazards = 0;  // How many earlier ops of its region may fail or have effects.
  bool is_hazard = false;
  bool rewritten = false;  // A pass made it, so its results may be defined later than they were.
  std::vector<SiteId>
      parts;  // The user's kernels whose work it does, in order, if it is rewritten.
  std::shared_ptr<const Unfused> unfused;
};

// A param or a result.
struct Port {
  // For a result, what its variable holds at the block's end, unless that is reached by a jump.
  Value* value;
  Type type;
  SiteId site = 0;
  StoredTensor initial;
  std::string tied_to;
  bool optional = false;
  std::string fault;  // Why its type or its initial value could not be read.
};

// It owns its variables and values, which keep their addresses when it is moved.
struct Block {
  Block() = default;
  Block(Block&&) noexcept = default;
  Block& operator=(Block&&) noexcept = default;

  Variable* add_variable(std::string variable_name = {});
  Value* add_value(Variable* variable, const Type& type = DType::kBool);
  // With a new variable that has no name.
  Value* add_temporary(const Type& type) { return add_value(add_variable(), type); }
  Value* add_literal(std::string text);
  // Unlike a literal in a stored program, the constant may be any tensor.
  Value* add_constant(Tensor tensor);

  std::string name;
  SiteId site = 0;
  std::vector<Port> params;
  std::vector<Port> results;
  Ops ops;
  std::deque<Variable> variables;
  std::deque<Value> values;
  uint32_t spans = 0;  // How many the passes have numbered.
  uint64_t edits = 0;  // Goes up whenever a pass changes an op.
};

struct Module {
  std::deque<Block> blocks;
};

// Visits the ops and all that they contain, outer ones first.
void walk(Ops& ops, FunctionRef<void(Op&)> visit);
void walk(const Ops& ops, FunctionRef<void(const Op&)> visit);
// Visits the list and every nested region's list, outer ones first. Skips empty lists.
void for_each_list(Ops& ops, FunctionRef<void(Ops&)> visit);

// The op's own operands and results, without those of its regions or its merged ones.
template <class AnyOp, class Visit>
void for_each_read(AnyOp& op, const Visit& visit) {
  if (op.when != nullptr) visit(op.when);
  for (auto& value : op.in) visit(value);
}

template <class AnyOp, class Visit>
void for_each_write(AnyOp& op, const Visit& visit) {
  for (auto& value : op.out) visit(value);
  if (op.ok != nullptr) visit(op.ok);
  if (op.index != nullptr) visit(op.index);
}

// Whether the op is a scope with `ok`, whose region a failure may leave at any point.
inline bool contains_failures(const Op& op) { return op.kind == Kind::kScope && op.ok != nullptr; }

// The op must be a verified send, receive or for_each.
inline const std::vector<Type>& message_types(const Op& op) {
  const Type& type = op.in[0]->type;
  return (op.over_list ? type.elements()[0] : type).elements();
}

// An op that gives its one operand as its one result.
inline bool is_copy(const Op& op) {
  return op.kind == Kind::kKernel && op.text == "assign" && op.ok == nullptr;
}

}  // namespace sluice::ir
