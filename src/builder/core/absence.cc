#include "builder/core/absence.h"

#include <algorithm>
#include <set>

#include "tensor/dtype.h"

namespace sluice::building {
namespace {

// A loop that is still being built may yet assign the variable for its next iteration.
Absence absence_seen_from(const Body& body, const Variable* variable) {
  if (variable == nullptr || !variable->absence.absent) return {};
  for (const Body* r = &body; r != nullptr && !r->contains(variable->body); r = r->parent) {
    if (r->role == Body::Role::kLoop) return {};
  }
  return variable->absence;
}

bool is_in_branch(const Body& body) {
  return body.role == Body::Role::kBranch || (body.parent != nullptr && is_in_branch(*body.parent));
}

Absence absence_of_sum(const Absence& a, const Absence& b) {
  if (a.is_certain()) return b;
  return b.is_certain() || a.unless == b.unless ? (b.absent ? a : b) : Absence();
}

Absence absence_of_product(const Absence& a, const Absence& b) {
  return a.absent && !b.is_certain() ? a : b;
}

Absence absence_of_result(const Op& op, size_t result, const Body& body) {
  const auto of_input = [&](size_t i) { return absence_seen_from(body, variable_of(op.in[i])); };
  if (op.kind == Kind::kAllReduce) {
    // Other ranks may be in another branch, with gradients for other weights.
    const Absence own = of_input(result + 1);  // After the root.
    return own.is_certain() && !is_in_branch(body) ? own : Absence();
  }
  if (op.kind == Kind::kCheckSizes) return of_input(0);
  if (op.kind != Kind::kKernel) return {};
  const std::string& kernel = op.text;
  if (kernel == "clip_by_norm") return of_input(result + 1);
  if (kernel == "add" || kernel == "sub") return absence_of_sum(of_input(0), of_input(1));
  if (kernel == "mul") return absence_of_product(of_input(0), of_input(1));
  const bool follows_first = kernel == "assign" || kernel == "cast" || kernel == "clip" ||
                             kernel == "div" || kernel == "neg";
  return follows_first ? of_input(0) : Absence();
}

// Anything may be sent on a channel that is copied, replaced, passed to a block or itself sent.
void forget_escaping_channels(const Op& op, std::set<const Variable*>& flags) {
  const bool operates = op.kind == Kind::kSend || op.kind == Kind::kRecv ||
                        op.kind == Kind::kForEach || op.kind == Kind::kClose;
  const auto forget = [&](const ir::Value* value) {
    if (value->is_literal()) return;
    for (const Variable* flag : variable_of(value)->element_present) flags.erase(flag);
  };
  std::for_each(op.in.begin() + (operates ? 1 : 0), op.in.end(), forget);
  if (op.kind != Kind::kChannelCreate) std::ranges::for_each(op.out, forget);
}

}  // namespace

Absence absence_of(const Var& gradient, Origin origin) {
  if (!gradient.has_value()) refuse_at(origin, kEmptyVar);
  Draft& draft = Draft::of(gradient.builder());
  return absence_seen_from(draft.body(), draft.use(gradient, origin));
}

void mark_absent(const Var& gradient, const Var& unless) {
  variable_of(gradient)->absence = {.absent = true, .unless = variable_of(unless)};
}

void carry_absence(const Op& op, const Body& body) {
  for (size_t i = 0; i < op.out.size(); ++i) {
    // A variable that has been used may keep an earlier value on another path.
    const bool is_new = variable_of(op.out[i])->used_at == 0;
    variable_of(op.out[i])->absence = is_new ? absence_of_result(op, i, body) : Absence();
  }
}

std::vector<Variable*> emit_element_flags(Draft& draft, const std::vector<Type>& elements,
                                          Origin origin) {
  std::vector<Variable*> flags(elements.size());
  for (size_t i = 0; i < elements.size(); ++i) {
    if (!elements[i].is_tensor() || !is_float(elements[i].dtype())) continue;
    ir::Value* flag = draft.emit_constant(true, origin);
    flag->constant = {};  // It is not settled yet.
    flags[i] = variable_of(flag);
    flags[i]->hint = "has_gradient";
    flag->maker->speculative = true;
  }
  return flags;
}

void note_sent(const Op& send, const Body& body) {
  std::vector<Variable*>& flags = variable_of(send.in[0])->element_present;
  for (size_t i = 0; i < flags.size(); ++i) {
    if (!absence_seen_from(body, variable_of(send.in[i + 1])).is_certain()) flags[i] = nullptr;
  }
}

void mark_received(const Op& receive) {
  const std::vector<Variable*>& flags = variable_of(receive.in[0])->element_present;
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i] != nullptr)
      variable_of(receive.out[i])->absence = {.absent = true, .unless = flags[i]};
  }
}

void settle_element_flags(Ops& ops) {
  std::set<const Variable*> flags;
  ir::walk(std::as_const(ops), [&](const Op& op) {
    if (op.kind != Kind::kChannelCreate) return;
    const std::vector<Variable*>& own = variable_of(op.out[0])->element_present;
    flags.insert(own.begin(), own.end());
  });
  ir::walk(std::as_const(ops), [&](const Op& op) { forget_escaping_channels(op, flags); });
  ir::walk(ops, [&](Op& op) {
    if (op.kind != Kind::kConstant || !flags.contains(variable_of(op.out[0]))) return;
    op.value = Tensor(false);
  });
}

}  // namespace sluice::building
