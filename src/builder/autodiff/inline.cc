// The backward pass needs a callee's own variables, so a call that gradients flow through is
// replaced with a copy of the callee's ops.

#include "base/fail.h"
#include "base/text.h"
#include "builder/autodiff/trace.h"
#include "program/literal.h"
#include "tensor/type_rules.h"

namespace sluice::building {
namespace {

class Inliner {
 public:
  Inliner(Draft& draft, const Trace::Step& call)
      : draft_(draft), call_(*call.op), region_(*call.region) {}

  Ops copy(const Block& callee) {
    Ops ops;
    for (size_t i = 0; i < call_.in.size(); ++i) {
      ops.push_back(pass(call_.in[i], own(callee.params[i].variable)));
    }
    for (const Op& op : callee.ops) adopt(ops.emplace_back(op));
    for (size_t i = 0; i < call_.out.size(); ++i) {
      ops.push_back(pass({own(callee.results[i].variable)}, call_.out[i]));
    }
    return ops;
  }

 private:
  Op pass(const Input& from, Variable* to) const {
    if (from.variable == nullptr) {
      return {.kind = Kind::kConstant,
              .origin = call_.origin,
              .out = {to},
              .value = parse_literal(from.literal, to->type.dtype())};
    }
    Op op = copy_op(to, from, call_.origin);
    if (widen(from.variable->type, to->type) != to->type) op.kind = Kind::kCheckSizes;
    return op;
  }

  Variable* own(Variable* variable) {
    if (variable == nullptr) return nullptr;
    Variable*& copy = copies_[variable];
    if (copy == nullptr) copy = draft_.make_variable_in(region_, variable->type, variable->hint);
    return copy;
  }

  void adopt(Op& op) {
    for (Input& in : op.in) in.variable = own(in.variable);
    for (Variable*& variable : op.out) variable = own(variable);
    if (op.when) op.when->variable = own(op.when->variable);
    op.ok = own(op.ok);
    op.index = own(op.index);
    for (Ops& body : op.bodies) {
      for (Op& inner : body) adopt(inner);
    }
  }

  Draft& draft_;
  const Op& call_;
  Region& region_;
  std::unordered_map<const Variable*, Variable*> copies_;
};

}  // namespace

void inline_call(Draft& draft, const Trace::Step& step, const std::string& origin) {
  const auto call = step.op;
  Block& callee = *draft.find_block(call->text);
  const std::string cause =
      fmt::format("the gradient cannot pass the call of {}", quote(callee.name));
  if (callee.included_from && !recover_ops(draft, callee)) {
    refuse_at(origin, cause, call->origin,
              "the block called here has loops, branches or channel ops");
  }
  walk(callee.ops, [&](const Op& op) {
    if (op.kind == Kind::kReturn) refuse_at(origin, cause, op.origin, "it may return early here");
    if (op.kind == Kind::kGo) refuse_at(origin, cause, op.origin, "it starts a go body here");
  });
  step.list->splice(call, Inliner(draft, step).copy(callee));
  step.list->erase(call);
}

}  // namespace sluice::building
