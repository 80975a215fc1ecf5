// The format lets a single kernel fail safely, but has no way to leave nested loops and calls. So
// the body runs in a cancelling scope, and a failure closes the channel of its result and waits.
#include "builder/stages/attempt.h"

#include <map>

#include "base/fail.h"
#include "base/text.h"
#include "builder/core/draft.h"
#include "builder/stages/emit.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

class FailureGuard {
 public:
  explicit FailureGuard(Draft& draft) : draft_(draft) {}

  void guard(ir::Ops& ops, ir::Variable* result) {
    for (auto op = ops.begin(); op != ops.end(); ++op) {
      for (ir::Ops& body : op->bodies) guard(body, result);
      if (op->kind == ir::Kind::kCheckSizes && op->out[0]->type.is_tensor()) {
        *op = shape_check(op->in[0], op->out[0], op->origin);
      }
      if (op->kind == ir::Kind::kCall || op->kind == ir::Kind::kStart) {
        ops.splice(op, redirect(*op, result));
      } else if (op->kind == ir::Kind::kFail) {
        ops.insert(op, {.kind = ir::Kind::kKernel,
                        .origin = op->origin,
                        .text = "warn",
                        .attributes = {{"message", op->text}}});
        ops.splice(op, give_up(result, op->origin));
      } else if (op->kind == ir::Kind::kKernel && op->ok == nullptr && !ir::is_copy_op(*op)) {
        op->ok = draft_.make_variable(DType::kBool, "ok");
        op = ops.insert(std::next(op), {.kind = ir::Kind::kIfElse,
                                        .origin = op->origin,
                                        .in = {{.variable = op->ok}},
                                        .bodies = {{}, give_up(result, op->origin)}});
      }
    }
  }

 private:
  static ir::Op shape_check(const ir::Input& from, ir::Variable* to, const std::string& origin) {
    return {.kind = ir::Kind::kKernel,
            .origin = origin,
            .text = "check_shape",
            .in = {from},
            .out = {to},
            .attributes = {{"shape", to->type.shape()}}};
  }

  ir::Ops give_up(ir::Variable* result, const std::string& origin) {
    return {{.kind = ir::Kind::kClose,
             .origin = origin,
             .in = {{.variable = result}},
             .ok = draft_.make_variable(DType::kBool, "first_failure")},
            {.kind = ir::Kind::kSelect, .origin = origin, .bodies = std::vector<ir::Ops>(1)}};
  }

  // Points a call or start at a guarded copy of its block. Returns ops to go before it, which check
  // the arguments' sizes, since the op's own check would fail the run.
  ir::Ops redirect(ir::Op& op, ir::Variable* result) {
    const ir::Block& callee = guarded_copy(op, result->type);
    ir::Ops checks;
    for (size_t i = 0; i < std::min(op.in.size(), callee.params.size()); ++i) {
      const Type& type = callee.params[i].variable->type;
      if (!type.is_tensor() || !has_fixed_size(type)) continue;
      ir::Variable* checked = draft_.make_variable(type, callee.params[i].name);
      checks.push_back(shape_check(op.in[i], checked, op.origin));
      op.in[i] = {.variable = checked};
    }
    guard(checks, result);
    op.text = callee.name;
    op.in.push_back({.variable = result});
    return checks;
  }

  const ir::Block& guarded_copy(const ir::Op& use, const Type& result_type) {
    if (const auto known = copies_.find(use.text); known != copies_.end()) return *known->second;
    ir::Block* original = draft_.find_block(use.text);
    if (original == nullptr || !original->complete) {
      refuse_at(use.origin, fmt::format("the block {} must be defined before a function whose "
                                        "failures are survived can use it",
                                        quote(use.text)));
    }
    if (original->included_from && !recover_ops(draft_, *original)) {
      refuse_at(use.origin, fmt::format("failures cannot be survived in the included block {}, "
                                        "which has more than constants, kernels, calls and prints",
                                        quote(use.text)));
    }
    std::string name = original->name + ".tried";
    while (draft_.find_block(name) != nullptr) name += "_again";
    ir::Block& copy = draft_.blocks.emplace_back(
        ir::Block{name, original->params, original->results, original->ops, true});
    copies_.emplace(use.text, &copy);
    for (ir::Port& param : copy.params) param.initial = {};
    ir::Variable* result = draft_.make_variable(result_type, "tried.result");
    copy.params.push_back({result->hint, result});
    guard(copy.ops, result);
    return copy;
  }

  Draft& draft_;
  std::map<std::string, const ir::Block*> copies_;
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
    FailureGuard(draft).guard(*draft.region().ops, draft.use(result, origin));
  };
  const auto start_and_wait = [&] {
    b.go(name, run_body);
    outcome.emplace(b.try_recv(result));
  };
  b.scope(start_and_wait, {.cancel = true});
  return std::move(*outcome);
}

}  // namespace sluice
