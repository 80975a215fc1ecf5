// The IR's variables and values, with what only the builder needs to know of them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.h"
#include "ir/ir.h"

namespace sluice::building {

using ir::Kind;
using ir::Op;
using ir::Ops;

struct Binding;
struct Body;
struct Step;
struct Variable;

// Whether a variable's zeros stand for no gradient at all; see absence.h.
struct Absence {
  bool is_certain() const { return absent && unless == nullptr; }

  bool absent = false;
  Variable* unless = nullptr;  // A BOOL that is true in a run where there is a gradient after all.
};

struct Value : ir::Value {
  // Where its maker stands, for a value on the path; see path.h.
  Step* step = nullptr;
  size_t version = 0;  // Its place among its variable's `values`.
};

// Only a param or a result has a `name`. The others are named when the program is stored.
struct Variable : ir::Variable {
  // Emitted ops may rely on its fixed sizes. Until one does, the type may be widened, so this is
  // authoritative rather than each value's type.
  Type type = DType::kBool;
  std::string hint;      // Its name, unless that is taken.
  Body* body = nullptr;  // Where it was made.
  int64_t made_at = 0;   // On the path's clock. If added to a body afterwards, that body's time.
  int64_t used_at = 0;
  int64_t written_at = 0;
  bool named = false;     // By the user.
  bool declared = false;  // By var() or param(), so that assign() may write to it.
  std::vector<Binding*> bindings;
  bool parameter = false;         // Of a module.
  bool frozen = false;            // Optimizers leave it alone.
  bool mixes_parameters = false;  // Computed from a parameter, directly or not.
  bool optional = false;          // A count that saved state may lack, which then means zero.
  bool stays_zero = false;        // It began as zero, and nothing has written to it since.
  int recomputed_part = 0;        // The call of recompute() that made it, if any.
  Absence absence;
  // For a channel: the `unless` of each element that has only been sent absent gradients so far,
  // and null for the others.
  std::vector<Variable*> element_present;

  // What has happened to it on the path, oldest first.
  std::vector<Value*> values;
  std::vector<Step*> moves;
  std::vector<Step*> senders;  // For a channel: what sends on it, or gives it to a block.
  std::vector<Step*> relays;   // Those of the senders that also use another channel.
};

// Null for a literal.
inline Variable* variable_of(const ir::Value* value) {
  return static_cast<Variable*>(value->variable);
}

// The variables of ir::for_each_read() and ir::for_each_write().
template <class Visit>
void for_each_variable_read(const Op& op, const Visit& visit) {
  for (const ir::Value* value : op.in) {
    if (!value->is_literal()) visit(variable_of(value));
  }
  if (op.when != nullptr && !op.when->is_literal()) visit(variable_of(op.when));
}

template <class Visit>
void for_each_variable_written(const Op& op, const Visit& visit) {
  ir::for_each_write(op, [&](const ir::Value* value) { visit(variable_of(value)); });
}

inline bool is_channel(const Variable* variable) {
  return variable->type.kind() == Type::Kind::kChannel;
}

// A go op without a body starts a named block.
inline bool has_go_body(const Op& op) { return op.go_body != nullptr; }
inline bool runs_block(const Op& op) {
  return op.kind == Kind::kCall || (op.kind == Kind::kGo && !has_go_body(op));
}

// For messages: a user's name in quotes, and otherwise "this variable".
inline std::string describe(const Variable& variable) {
  return variable.named ? quote(variable.hint) : "this variable";
}

}  // namespace sluice::building
