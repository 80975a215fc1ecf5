#include "builder/core/absence.h"

#include <set>

#include "tensor/dtype.h"

namespace sluice::building {
namespace {

// A loop that is still being built may yet assign the variable, for its next turn to see.
Absence absence_seen_from(const Region& region, const Variable* variable) {
  if (variable == nullptr || !variable->absence.absent) return {};
  for (const Region* r = &region; r != nullptr && !r->contains(variable->region); r = r->parent) {
    if (r->role == Region::Role::kLoop) return {};
  }
  return variable->absence;
}

bool is_in_branch(const Region& region) {
  return region.role == Region::Role::kBranch ||
         (region.parent != nullptr && is_in_branch(*region.parent));
}

Absence absence_of_sum(const Absence& a, const Absence& b) {
  if (a.is_certain()) return b;
  return b.is_certain() || a.unless == b.unless ? (b.absent ? a : b) : Absence();
}

Absence absence_of_product(const Absence& a, const Absence& b) {
  return a.absent && !b.is_certain() ? a : b;
}

Absence absence_of_result(const Op& op, size_t result, const Region& region) {
  const auto of_input = [&](size_t i) { return absence_seen_from(region, op.in[i].variable); };
  if (op.kind == Kind::kAllReduce) {
    // Other ranks may be in another branch, with gradients for other weights.
    return of_input(result).is_certain() && !is_in_branch(region) ? of_input(result) : Absence();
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
  std::vector<Variable*> escaping = reads(op);
  if (operates) escaping.erase(escaping.begin());
  if (op.kind != Kind::kChannelCreate)
    escaping.insert(escaping.end(), op.out.begin(), op.out.end());
  for (const Variable* variable : escaping) {
    for (const Variable* flag : variable->element_present) flags.erase(flag);
  }
}

void clear_flags(Ops& ops, const std::set<const Variable*>& flags) {
  for (Op& op : ops) {
    for (Ops& body : op.bodies) clear_flags(body, flags);
    if (op.kind == Kind::kConstant && flags.contains(op.out[0])) op.value = false;
  }
}

}  // namespace

Absence absence_of(const Var& gradient, Origin origin) {
  if (!gradient.has_value()) refuse_at(origin, kEmptyVar);
  Draft& draft = Draft::of(gradient.builder());
  return absence_seen_from(draft.region(), draft.use(gradient, origin));
}

void mark_absent(const Var& gradient, const Var& unless) {
  variable_of(gradient)->absence = {.absent = true, .unless = variable_of(unless)};
}

void carry_absence(const Op& op, const Region& region) {
  for (size_t i = 0; i < op.out.size(); ++i) {
    // A variable that has been used may keep an earlier value on another path.
    const bool is_new = op.out[i]->used_at == 0;
    op.out[i]->absence = is_new ? absence_of_result(op, i, region) : Absence();
  }
}

std::vector<Variable*> emit_element_flags(Draft& draft, const std::vector<Type>& elements,
                                          Origin origin) {
  std::vector<Variable*> flags(elements.size());
  for (size_t i = 0; i < elements.size(); ++i) {
    if (!elements[i].is_tensor() || !is_float(elements[i].dtype())) continue;
    flags[i] = draft.emit_constant(true, origin);
    flags[i]->hint = "has_gradient";
    draft.region().ops->back().speculative = true;
  }
  return flags;
}

void note_sent(const Op& send, const Region& region) {
  std::vector<Variable*>& flags = send.in[0].variable->element_present;
  for (size_t i = 0; i < flags.size(); ++i) {
    if (!absence_seen_from(region, send.in[i + 1].variable).is_certain()) flags[i] = nullptr;
  }
}

void mark_received(const Op& receive) {
  const std::vector<Variable*>& flags = receive.in[0].variable->element_present;
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i] != nullptr) receive.out[i]->absence = {.absent = true, .unless = flags[i]};
  }
}

void settle_element_flags(Ops& ops) {
  std::set<const Variable*> flags;
  walk(ops, [&](const Op& op) {
    if (op.kind != Kind::kChannelCreate) return;
    flags.insert(op.out[0]->element_present.begin(), op.out[0]->element_present.end());
  });
  walk(ops, [&](const Op& op) { forget_escaping_channels(op, flags); });
  clear_flags(ops, flags);
}

}  // namespace sluice::building
