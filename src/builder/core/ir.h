// A program while it is being built. It differs from the format in three ways: variables are
// objects that get their names last, go bodies stand inline, and all ops have one shape, so that a
// pass need not know each of them.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "kernels/kernel.h"
#include "sluice/program.h"
#include "sluice/tensor.h"

namespace sluice::building {

struct Binding;
struct Block;
struct Op;
struct Region;
struct Variable;

using Ops = std::list<Op>;

// Whether a variable's zeros stand for no gradient at all; see absence.h.
struct Absence {
  bool is_certain() const { return absent && unless == nullptr; }

  bool absent = false;
  Variable* unless = nullptr;  // A BOOL that is true in a run where there is a gradient after all.
};

struct Variable {
  // Its fixed sizes are a promise, which ops already emitted may rely on.
  Type type;
  std::string hint;  // Its name, unless that is taken.
  Region* region;    // Where it was made.
  int64_t made_at;   // By Draft's clock; that of its region for one added to it afterwards.
  int64_t used_at = 0;
  bool named = false;     // By the user.
  bool declared = false;  // By var() or param(), so that assign() may write to it.
  std::vector<Binding*> bindings;
  bool parameter = false;   // Of a module.
  bool optional = false;    // A count that saved state may lack, which then means zero.
  bool stays_zero = false;  // It began as zero, and nothing has written to it since.
  Absence absence;
  // For a channel: the `unless` of each element that has only been sent absent gradients so far,
  // and null for the others.
  std::vector<Variable*> element_present;
};

struct Input {
  Variable* variable = nullptr;
  std::string literal;  // If there is no variable.
  Tensor value;         // The literal with its dtype, for a kernel.
};

enum class Kind {
  kConstant,       // out = value
  kKernel,         // out = text(in, attributes)
  kCheckSizes,     // out = in, which must have the sizes of out's type
  kChannelCreate,  // out = a channel with capacity in[0]
  kSend,           // in[0] <- in[1...]; flag: is_copy
  kRecv,           // out <- in[0]
  kClose,          // in[0]
  kSelect,         // bodies[0] holds the cases, each with a body of its own; flag: prioritized
  kDefault,        // A case. The others are kSend, kRecv, and kSleep for a timeout.
  kGo,             // bodies[0], called text
  kStart,          // go text(in)
  kScope,          // bodies[0]; flag: cancel
  kCall,           // out = text(in)
  kIfElse,         // in[0] ? bodies[0] : bodies[1]
  kWhile,          // bodies[0], while in[0] if there is one
  kFor,            // bodies[0], in[0] times
  kForEach,        // bodies[0], for each out <- in[0]
  kBreak,
  kContinue,
  kReturn,
  kSleep,  // in[0]
  kPrint,  // text, in
  kFail,   // text

  // These have their name in text.
  kLinkOpen,   // out = an end with capacity in[0] and peer in[1]; flag: it sends
  kAllReduce,  // out = in, combined by the ReduceOp in value
  kBroadcast,  // out = in[1...] of rank in[0]
  kAllGather,  // out = in, joined
  kBarrier,
};

// What differentiation makes of a kernel's results.
enum class Flow { kThrough, kStopped };

struct Op {
  Kind kind;
  std::string origin;
  std::string text;
  std::vector<Input> in;
  std::vector<Variable*> out;
  Variable* ok = nullptr;
  Variable* index = nullptr;
  std::optional<Input> when;
  Attributes attributes;
  Attrs checked;  // The attributes with the kernel's fallbacks.
  Tensor value;
  bool flag = false;
  Flow flow = Flow::kThrough;
  // The builder added it of its own accord, and drops it if nothing reads its results.
  bool speculative = false;
  std::vector<Ops> bodies;
  // For a go op: the variables made before this are outer ones.
  int64_t made_at = 0;
  // For a go op: the outer variables whose copies it means to write to.
  std::vector<const Variable*> kept_private;
};

struct Port {
  std::string name;
  Variable* variable;
  Tensor initial;
  // As in Program::Variable.
  std::string tied_to;
  bool optional = false;
};

struct Block {
  std::string name;
  std::vector<Port> params;
  std::vector<Port> results;
  Ops ops;
  bool complete = false;
  bool draws_random = false;  // With keys that are the same on every call.

  // A block of an included program has no ops here, unless differentiation needed them.
  std::optional<Program> included_from;
  int included_index = 0;
  std::string included_as;
};

inline bool is_loop(Kind kind) {
  return kind == Kind::kWhile || kind == Kind::kFor || kind == Kind::kForEach;
}
inline bool is_copy_op(const Op& op) { return op.kind == Kind::kKernel && op.text == "assign"; }

Op copy_op(Variable* to, Input from, std::string origin);

// Visits the op and all that it contains, outer ones first.
void walk(const Op& op, FunctionRef<void(const Op&)> visit);
void walk(const Ops& ops, FunctionRef<void(const Op&)> visit);

// Of the op itself, without its bodies.
std::vector<Variable*> reads(const Op& op);
std::vector<Variable*> writes(const Op& op);

// Drops speculative ops whose results are unused or that subtract what stays zero, and lets an op
// write straight to the variable that its result is only copied to. `kept` are read from outside.
void simplify(Ops& ops, const std::vector<Port>& kept);

// The outer variables that a go op's body reads, in the order of their first use.
std::vector<Variable*> captures(const Op& go);

// Throws InvalidProgram if a variable is read after a go body has written to its own copy of it.
void refuse_lost_writes(const Ops& ops);

// The name of the block of an included program, as the including one has it.
std::string included_name(const std::string& included_as, const std::string& block);

// For messages: a user's name in quotes, and otherwise "this variable".
std::string describe(const Variable& variable);

}  // namespace sluice::building
