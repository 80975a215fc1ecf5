// The backward pass needs a callee's own variables, so a call that gradients flow through is
// replaced with a copy of the callee's ops.
#include "builder/autodiff/inline.h"

#include <algorithm>
#include <optional>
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

// Turns each return into a break. A return inside a loop sets `returned`, which makes the enclosing
// loops break too. Returns whether there were any returns.
bool break_for_returns(Path& path, Ops& ops, Variable* returned) {
  bool found = false;
  for (auto op = ops.begin(); op != ops.end(); ++op) {
    bool within = false;
    for (ir::Region& region : op->regions) within |= break_for_returns(path, region.ops, returned);
    found |= within || op->kind == Kind::kReturn;
    if (op->kind == Kind::kReturn) {
      op->kind = Kind::kBreak;
      ops.insert(op, constant_op(path.new_value(returned), true, op->origin))->speculative = true;
    } else if (within && ir::is_loop(op->kind)) {
      Op leave{.kind = Kind::kIfElse, .origin = op->origin, .in = {path.new_value(returned)}};
      leave.regions.resize(2);
      leave.regions[0].ops.push_back({.kind = Kind::kBreak, .origin = op->origin});
      op = ops.insert(std::next(op), std::move(leave));
    }
  }
  return found;
}

Type tensor_within(const Type& type) {
  return type.kind() == Type::Kind::kList ? type.elements()[0] : type;
}

// Zeros, or an empty list.
Op blank_op(ir::Value* out, const std::string& origin) {
  const Type& type = variable_of(out)->type;
  Shape shape = tensor_within(type).shape();
  if (!type.is_tensor()) {
    return {.kind = Kind::kKernel,
            .origin = origin,
            .text = "sequence_empty",
            .out = {out},
            .attributes = {{"dtype", tensor_within(type).dtype()}, {"shape", shape}}};
  }
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max<int64_t>(shape[axis], 0);
  return {.kind = Kind::kConstant,
          .origin = origin,
          .out = {out},
          .value = {Tensor::zeros(type.dtype(), {}), shape}};
}

// Wraps ops that may return early in a loop that runs once. The verifier does not track `returned`,
// so the results are assigned beforehand.
Ops without_returns(Ops ops, const std::vector<Variable*>& results, Draft& draft, Body& body,
                    const std::string& origin) {
  Variable* returned = draft.make_variable_in(body, DType::kBool, "returned");
  if (!break_for_returns(draft.path, ops, returned)) return ops;
  ops.push_back({.kind = Kind::kBreak, .origin = origin});
  Ops once{constant_op(draft.path.new_value(returned), false, origin),
           {.kind = Kind::kWhile, .origin = origin, .in = {draft.absent()}}};
  once.front().speculative = true;
  once.back().regions.emplace_back().ops = std::move(ops);
  for (Variable* result : results) once.push_front(blank_op(draft.path.new_value(result), origin));
  return once;
}

Ops inlined_ops(Draft& draft, const Op& call, Body& body) {
  const Block& callee = *draft.find_block(call.text);
  std::unordered_map<const Variable*, Variable*> copies;
  const auto own = [&](Variable* variable) {
    Variable*& copy = copies[variable];
    if (copy != nullptr) return copy;
    copy = draft.make_variable_in(body, variable->type, variable->hint);
    const int part = variable_of(call.out[0])->recomputed_part;
    copy->recomputed_part = part != 0 ? part : variable->recomputed_part;
    return copy;
  };
  const auto value_for = [&](const ir::Port& port) {
    return draft.path.new_value(own(variable_of(port.value)));
  };
  Ops ops;
  for (size_t i = 0; i < call.in.size(); ++i) {
    ops.push_back(passing_op(value_for(callee.params[i]), call.in[i], call.origin));
  }
  std::vector<Variable*> results;
  results.reserve(callee.results.size());
  for (const ir::Port& result : callee.results) results.push_back(own(variable_of(result.value)));
  ops.splice(ops.end(),
             without_returns(draft.path.copy(callee.ops, own), results, draft, body, call.origin));
  for (size_t i = 0; i < call.out.size(); ++i) {
    ops.push_back(passing_op(call.out[i], value_for(callee.results[i]), call.origin));
  }
  return ops;
}

struct CallObstacle {
  std::string place;
  std::string note;
};

std::optional<CallObstacle> obstacle_to(Draft& draft, const Op& call) {
  Block& callee = *draft.find_block(call.text);
  if (callee.is_cpp) return CallObstacle{call.origin, "the block called here is C++"};
  if (callee.included && !adopt_included_ops(draft, callee)) {
    return CallObstacle{call.origin, "the block called here does more than compute and print"};
  }
  const bool gives_tensors = std::ranges::all_of(callee.results, [](const ir::Port& result) {
    return tensor_within(result.type).is_tensor();
  });
  std::optional<CallObstacle> found;
  ir::walk(callee.ops, [&](const Op& op) {
    if (has_go_body(op)) found = {op.origin, "it starts a go body here"};
    if (op.kind == Kind::kReturn && !gives_tensors) {
      found = {op.origin, "it may return early here, and gives a channel or a resource"};
    }
  });
  return found;
}

bool inline_within(Draft& draft, Op& parent, Body& body,
                   const std::unordered_set<const Variable*>& active) {
  if (has_go_body(parent)) return false;
  const auto is_active = [&](const ir::Value* value) {
    return active.contains(variable_of(value));
  };
  bool found = false;
  for (ir::Region& region : parent.regions) {
    for (auto next = region.ops.begin(); next != region.ops.end();) {
      const auto op = next++;
      found |= inline_within(draft, *op, body, active);
      if (op->kind != Kind::kCall || std::ranges::none_of(op->out, is_active) ||
          obstacle_to(draft, *op)) {
        continue;
      }
      region.ops.splice(op, inlined_ops(draft, *op, body));
      region.ops.erase(op);
      found = true;
    }
  }
  return found;
}

}  // namespace

void refuse_call(Draft& draft, const Op& call, const std::string& origin) {
  if (const std::optional<CallObstacle> obstacle = obstacle_to(draft, call)) {
    refuse_at(origin, fmt::format("the gradient cannot pass the call of {}", quote(call.text)),
              obstacle->place, obstacle->note);
  }
}

void inline_call(Draft& draft, Step& call, const std::string& origin) {
  refuse_call(draft, *call.op, origin);
  draft.path.replace(call, inlined_ops(draft, *call.op, draft.path.body_at(call.position)));
}

bool inline_calls_within(Draft& draft, Step& step,
                         const std::unordered_set<const Variable*>& active) {
  if (!inline_within(draft, *step.op, draft.path.body_at(step.position), active)) return false;
  draft.path.renumber(step);
  return true;
}

}  // namespace sluice::building
