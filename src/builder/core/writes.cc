// What writing to a variable means for gradients.

#include <algorithm>
#include <ranges>

#include "builder/core/draft.h"

namespace sluice {
namespace {

// Written by the user, and not by a backward pass.
bool is_arithmetic(const building::Op& op) {
  const bool mixes = op.text == "add" || op.text == "sub" || op.text == "mul" || op.text == "div";
  return op.kind == building::Kind::kKernel && mixes && !op.speculative;
}

}  // namespace

void Draft::expect_write(const building::Variable& variable) {
  // The loops around a go body do not see what it writes.
  for (building::Region* r = current_; r != current_->frame(); r = r->parent) {
    if (r->role != Role::kLoop) continue;
    r->written.insert(&variable);
    const auto asked = r->unwritten.find(&variable);
    if (asked != r->unwritten.end()) asked->second->value = false;
  }
}

Var Draft::is_unwritten(building::Region& loop, const building::Variable& variable) {
  building::Op*& constant = loop.unwritten[&variable];
  if (constant == nullptr) {
    constant = &loop.ops->emplace_front(
        building::Op{.kind = building::Kind::kConstant,
                     .origin = loop.op->origin,
                     .out = {make_variable_in(loop, DType::kBool, "unwritten")},
                     .value = !loop.written.contains(&variable),
                     .speculative = true});
  }
  return wrap(constant->out[0]);
}

void Draft::note_write(building::Variable& variable, Origin origin) {
  for (const building::Region* r = current_; r != nullptr; r = r->parent) {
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

bool Draft::averages_parameters(const building::Variable& target,
                                const std::vector<building::Variable*>& from) const {
  if (!target.parameter) return false;
  std::set<const building::Variable*> terms(from.begin(), from.end());
  for (const building::Region* r = current_; r != nullptr; r = r->parent) {
    for (const building::Op& op : std::views::reverse(*r->ops)) {
      if (!is_arithmetic(op) || op.out[0]->declared || terms.erase(op.out[0]) == 0) continue;
      for (const building::Variable* term : reads(op)) terms.insert(term);
    }
  }
  const auto is_parameter = [](const building::Variable* term) { return term->parameter; };
  const auto is_weight_or_share = [](const building::Variable* term) {
    return term->parameter || term->type.is_scalar();
  };
  return terms.contains(&target) && std::ranges::count_if(terms, is_parameter) > 1 &&
         std::ranges::all_of(terms, is_weight_or_share);
}

}  // namespace sluice
