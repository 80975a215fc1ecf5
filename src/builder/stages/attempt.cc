// The format lets a single kernel fail safely, but has no way to leave nested loops and calls. So
// the body runs in a cancelling scope, and a failure closes the channel of its result and waits.
#include "builder/stages/attempt.h"

#include <map>

#include "base/fail.h"
#include "base/text.h"
#include "builder/core/included.h"
#include "builder/stages/emit.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// The ops that it adds are numbered with the go body or block that they stand in.
class FailureGuard {
 public:
  explicit FailureGuard(Draft& draft) : draft_(draft) {}

  void guard(ir::Ops& ops, ir::Value* result) {
    for (auto op = ops.begin(); op != ops.end(); ++op) {
      for (ir::Region& region : op->regions) guard(region.ops, result);
      if (op->kind == ir::Kind::kCheckSizes && op->out[0]->type.is_tensor()) {
        *op = shape_check(op->in[0], op->out[0], op->origin);
      }
      if (building::runs_block(*op)) {
        ops.splice(op, redirect(*op, result));
      } else if (op->kind == ir::Kind::kFail) {
        ops.insert(op, {.kind = ir::Kind::kKernel,
                        .origin = op->origin,
                        .text = "warn",
                        .attributes = {{"message", op->text}}});
        ops.splice(op, give_up(result, op->origin));
      } else if (op->kind == ir::Kind::kKernel && op->ok == nullptr && !ir::is_copy(*op)) {
        op->ok = draft_.new_result(DType::kBool, "ok");
        op = ops.insert(std::next(op), {.kind = ir::Kind::kIfElse,
                                        .origin = op->origin,
                                        .in = {op->ok},
                                        .regions = {{}, {.ops = give_up(result, op->origin)}}});
      }
    }
  }

 private:
  static ir::Op shape_check(ir::Value* from, ir::Value* to, const std::string& origin) {
    return {.kind = ir::Kind::kKernel,
            .origin = origin,
            .text = "check_shape",
            .in = {from},
            .out = {to},
            .attributes = {{"shape", building::variable_of(to)->type.shape()}}};
  }

  ir::Ops give_up(ir::Value* result, const std::string& origin) {
    return {{.kind = ir::Kind::kClose,
             .origin = origin,
             .in = {result},
             .ok = draft_.new_result(DType::kBool, "first_failure")},
            {.kind = ir::Kind::kSelect, .origin = origin}};
  }

  // Points a call or start at a guarded copy of its block. Returns ops to go before it, which check
  // the arguments' sizes, since the op's own check would fail the run.
  ir::Ops redirect(ir::Op& op, ir::Value* result) {
    const building::Block& callee = guarded_copy(op, result->type);
    ir::Ops checks;
    for (size_t i = 0; i < std::min(op.in.size(), callee.params.size()); ++i) {
      const Type& type = callee.params[i].type;
      if (!type.is_tensor() || !has_fixed_size(type)) continue;
      ir::Value* checked = draft_.new_result(type, callee.params[i].value->text());
      checks.push_back(shape_check(op.in[i], checked, op.origin));
      op.in[i] = checked;
    }
    guard(checks, result);
    op.text = callee.name;
    op.in.push_back(result);
    return checks;
  }

  const building::Block& guarded_copy(const ir::Op& use, const Type& result_type) {
    if (const auto known = copies_.find(use.text); known != copies_.end()) return *known->second;
    building::Block* original = draft_.find_block(use.text);
    if (original == nullptr || !original->complete) {
      refuse_at(use.origin, fmt::format("the block {} must be defined before a function whose "
                                        "failures are survived can use it",
                                        quote(use.text)));
    }
    if (original->included && !adopt_included_ops(draft_, *original)) {
      refuse_at(use.origin, fmt::format("failures cannot be survived in the included block {}, "
                                        "which has more than constants, kernels, calls and prints",
                                        quote(use.text)));
    }
    std::string name = original->name + ".tried";
    while (draft_.find_block(name) != nullptr) name += "_again";
    building::Block& copy = draft_.add_block(name);
    copies_.emplace(use.text, &copy);
    copy.complete = true;
    copy.ops = draft_.path.copy(original->ops, [](building::Variable* same) { return same; });
    copy.params = original->params;
    copy.param_places = original->param_places;
    copy.results = original->results;
    copy.result_places = original->result_places;
    for (ir::Port& param : copy.params) param.initial = {};
    ir::Value* result = draft_.new_result(result_type, "tried.result");
    copy.add_param(building::variable_of(result)->hint, result);
    guard(copy.ops, result);
    draft_.path.number(copy);
    return copy;
  }

  Draft& draft_;
  std::map<std::string, const building::Block*> copies_;
};

}  // namespace

Attempt attempt(Builder& b, std::string_view name, const std::vector<Type>& types,
                const Function& body, Origin origin) {
  const OriginScope at_caller(b, origin);
  Draft& draft = Draft::of(b);
  const Var result = b.channel(types, 1).named("outcome");
  std::optional<Attempt> outcome;
  const auto run_body = [&] {
    b.try_send(result, as_operands(body()), {.is_copy = true});
    FailureGuard(draft).guard(*draft.body().ops, draft.input(result, origin));
  };
  const auto start_and_wait = [&] {
    b.go(name, run_body);
    outcome.emplace(b.try_recv(result));
  };
  b.scope(start_and_wait, {.cancel = true});
  return std::move(*outcome);
}

}  // namespace sluice
