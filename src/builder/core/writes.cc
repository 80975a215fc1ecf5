// What writing to a variable means for gradients.

#include <algorithm>
#include <ranges>

#include "builder/core/draft.h"

namespace sluice {

void Draft::expect_write(const ir::Variable& variable) {
  // The loops around a go body do not see what it writes.
  for (ir::Region* r = current_; r != current_->frame(); r = r->parent) {
    if (r->role != Role::kLoop) continue;
    r->written.insert(&variable);
    const auto asked = r->unwritten.find(&variable);
    if (asked != r->unwritten.end()) asked->second->value = false;
  }
}

Var Draft::is_unwritten(ir::Region& loop, const ir::Variable& variable) {
  ir::Op*& constant = loop.unwritten[&variable];
  if (constant == nullptr) {
    constant =
        &loop.ops->emplace_front(ir::Op{.kind = ir::Kind::kConstant,
                                        .origin = loop.op->origin,
                                        .out = {make_variable_in(loop, DType::kBool, "unwritten")},
                                        .value = !loop.written.contains(&variable),
                                        .speculative = true});
  }
  return wrap(constant->out[0]);
}

void Draft::note_write(ir::Variable& variable, Origin origin) {
  for (const ir::Region* r = current_; r != nullptr; r = r->parent) {
    for (const auto& [pinned, asked_at] : r->pinned) {
      if (pinned != &variable) continue;
      refuse_at(asked_at, "the gradient cannot pass from one turn of a loop to the one before",
                place(origin),
                "this carries a value to the next turn; to train through the turns, unroll them "
                "with a C++ loop, or else make the value a constant before the loop");
    }
  }
  expect_write(variable);
  variable.stays_zero = false;
}

bool Draft::updates_parameter(const ir::Variable& target,
                              const std::vector<ir::Variable*>& from) const {
  if (!target.parameter) return false;
  std::set<const ir::Variable*> sources(from.begin(), from.end());
  for (const ir::Region* r = current_; r != nullptr; r = r->parent) {
    for (const ir::Op& op : std::views::reverse(*r->ops)) {
      if (sources.contains(&target)) return true;
      size_t found = 0;
      for (const ir::Variable* out : op.out) found += out->parameter ? 0 : sources.erase(out);
      if (found == 0) continue;
      for (const ir::Variable* source : reads(op)) sources.insert(source);
    }
  }
  return sources.contains(&target);
}

}  // namespace sluice
