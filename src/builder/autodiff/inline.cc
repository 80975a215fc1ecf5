// The backward pass needs a callee's own variables, so a call that gradients flow through is
// replaced with a copy of the callee's ops.
#include "builder/autodiff/inline.h"

#include <unordered_map>

#include "base/fail.h"
#include "base/text.h"
#include "builder/core/included.h"
#include "program/literal.h"
#include "tensor/type_rules.h"

namespace sluice::building {
namespace {

// Passes an argument or a result, with the check of sizes that the call would have made.
Op passing_op(ir::Value* to, ir::Value* from, const std::string& origin) {
  const Type& type = variable_of(to)->type;
  if (from->is_literal())
    return constant_op(to, parse_literal(from->literal, type.dtype()), origin);
  Op op = copy_op(to, from, origin);
  if (widen(variable_of(from)->type, type) != type) op.kind = Kind::kCheckSizes;
  return op;
}

Ops inlined_ops(Draft& draft, const Step& step, const Block& callee) {
  const Op& call = *step.op;
  Body& body = draft.path.body_at(step.position);
  std::unordered_map<const Variable*, Variable*> copies;
  const auto own = [&](Variable* variable) {
    Variable*& copy = copies[variable];
    if (copy == nullptr) copy = draft.make_variable_in(body, variable->type, variable->hint);
    return copy;
  };
  const auto value_for = [&](const ir::Port& port) {
    return draft.path.new_value(own(variable_of(port.value)));
  };
  Ops ops;
  for (size_t i = 0; i < call.in.size(); ++i) {
    ops.push_back(passing_op(value_for(callee.params[i]), call.in[i], call.origin));
  }
  ops.splice(ops.end(), draft.path.copy(callee.ops, own));
  for (size_t i = 0; i < call.out.size(); ++i) {
    ops.push_back(passing_op(call.out[i], value_for(callee.results[i]), call.origin));
  }
  return ops;
}

}  // namespace

void inline_call(Draft& draft, Step& call, const std::string& origin) {
  Block& callee = *draft.find_block(call.op->text);
  const std::string cause =
      fmt::format("the gradient cannot pass the call of {}", quote(callee.name));
  if (callee.is_cpp) refuse_at(origin, cause, call.op->origin, "the block called here is C++");
  if (callee.included && !adopt_included_ops(draft, callee)) {
    refuse_at(origin, cause, call.op->origin,
              "the block called here has loops, branches or channel ops");
  }
  ir::walk(callee.ops, [&](const Op& op) {
    if (op.kind == Kind::kReturn) refuse_at(origin, cause, op.origin, "it may return early here");
    if (has_go_body(op)) refuse_at(origin, cause, op.origin, "it starts a go body here");
  });
  draft.path.replace(call, inlined_ops(draft, call, callee));
}

}  // namespace sluice::building
