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

  void guard(building::Ops& ops, building::Variable* result) {
    for (auto op = ops.begin(); op != ops.end(); ++op) {
      for (building::Ops& body : op->bodies) guard(body, result);
      if (op->kind == building::Kind::kCheckSizes && op->out[0]->type.is_tensor()) {
        *op = shape_check(op->in[0], op->out[0], op->origin);
      }
      if (op->kind == building::Kind::kCall || op->kind == building::Kind::kStart) {
        ops.splice(op, redirect(*op, result));
      } else if (op->kind == building::Kind::kFail) {
        ops.insert(op, {.kind = building::Kind::kKernel,
                        .origin = op->origin,
                        .text = "warn",
                        .attributes = {{"message", op->text}}});
        ops.splice(op, give_up(result, op->origin));
      } else if (op->kind == building::Kind::kKernel && op->ok == nullptr &&
                 !building::is_copy_op(*op)) {
        op->ok = draft_.make_variable(DType::kBool, "ok");
        op = ops.insert(std::next(op), {.kind = building::Kind::kIfElse,
                                        .origin = op->origin,
                                        .in = {{.variable = op->ok}},
                                        .bodies = {{}, give_up(result, op->origin)}});
      }
    }
  }

 private:
  static building::Op shape_check(const building::Input& from, building::Variable* to,
                                  const std::string& origin) {
    return {.kind = building::Kind::kKernel,
            .origin = origin,
            .text = "check_shape",
            .in = {from},
            .out = {to},
            .attributes = {{"shape", to->type.shape()}}};
  }

  building::Ops give_up(building::Variable* result, const std::string& origin) {
    return {{.kind = building::Kind::kClose,
             .origin = origin,
             .in = {{.variable = result}},
             .ok = draft_.make_variable(DType::kBool, "first_failure")},
            {.kind = building::Kind::kSelect,
             .origin = origin,
             .bodies = std::vector<building::Ops>(1)}};
  }

  // Points a call or start at a guarded copy of its block. Returns ops to go before it, which check
  // the arguments' sizes, since the op's own check would fail the run.
  building::Ops redirect(building::Op& op, building::Variable* result) {
    const building::Block& callee = guarded_copy(op, result->type);
    building::Ops checks;
    for (size_t i = 0; i < std::min(op.in.size(), callee.params.size()); ++i) {
      const Type& type = callee.params[i].variable->type;
      if (!type.is_tensor() || !has_fixed_size(type)) continue;
      building::Variable* checked = draft_.make_variable(type, callee.params[i].name);
      checks.push_back(shape_check(op.in[i], checked, op.origin));
      op.in[i] = {.variable = checked};
    }
    guard(checks, result);
    op.text = callee.name;
    op.in.push_back({.variable = result});
    return checks;
  }

  const building::Block& guarded_copy(const building::Op& use, const Type& result_type) {
    if (const auto known = copies_.find(use.text); known != copies_.end()) return *known->second;
    building::Block* original = draft_.find_block(use.text);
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
    building::Block& copy = draft_.blocks.emplace_back(
        building::Block{name, original->params, original->results, original->ops, true});
    copies_.emplace(use.text, &copy);
    for (building::Port& param : copy.params) param.initial = {};
    building::Variable* result = draft_.make_variable(result_type, "tried.result");
    copy.params.push_back({result->hint, result});
    guard(copy.ops, result);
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
