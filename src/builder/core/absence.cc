#include "builder/core/absence.h"

namespace sluice::ir {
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
  if (kernel == "mul") return of_input(0).absent ? of_input(0) : of_input(1);
  const bool follows_first = kernel == "assign" || kernel == "cast" || kernel == "clip" ||
                             kernel == "div" || kernel == "neg";
  return follows_first ? of_input(0) : Absence();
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

}  // namespace sluice::ir
