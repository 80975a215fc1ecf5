// What writing to a variable means for gradients.

#include <algorithm>
#include <unordered_set>

#include "builder/core/draft.h"

namespace sluice {
namespace {

// Written by the user, and not by a backward pass.
bool is_arithmetic(const ir::Op& op) {
  const bool mixes = op.text == "add" || op.text == "sub" || op.text == "mul" || op.text == "div";
  return op.kind == ir::Kind::kKernel && mixes && !op.speculative;
}

}  // namespace

void Draft::expect_write(const building::Variable& variable) {
  // The loops around a go body do not see what it writes.
  for (building::Body* r = &body(); r != body().frame(); r = r->parent) {
    if (r->role != Role::kLoop) continue;
    r->written.insert(&variable);
    const auto asked = r->unwritten.find(&variable);
    if (asked != r->unwritten.end()) asked->second->value = Tensor(false);
  }
}

Var Draft::is_unwritten(building::Body& loop, const building::Variable& variable) {
  ir::Op*& constant = loop.unwritten[&variable];
  if (constant == nullptr) {
    ir::Value* flag = path.new_value(make_variable_in(loop, DType::kBool, "unwritten"));
    constant = &path.prepend(
        loop, building::constant_op(flag, !loop.written.contains(&variable), loop.op().origin));
    constant->speculative = true;
  }
  return wrap(constant->out[0]);
}

void Draft::note_write(building::Variable& variable, Origin origin) {
  for (const building::Body* r = &body(); r != nullptr; r = r->parent) {
    const auto pinned = r->pinned.find(&variable);
    if (pinned == r->pinned.end()) continue;
    refuse_at(pinned->second,
              "the gradient cannot pass from one iteration of a loop to the previous",
              place(origin),
              "this carries a value to the next iteration; to train through the iterations, take "
              "the gradient "
              "after the loop, or else make the value a constant before the loop");
  }
  expect_write(variable);
  variable.stays_zero = false;
}

void Draft::note_results(const ir::Op& op) {
  for (const ir::Value* out : op.out) building::variable_of(out)->written_at = path.tick();
  if (!is_arithmetic(op)) return;
  building::Variable& result = *building::variable_of(op.out[0]);
  building::for_each_variable_read(op, [&](const building::Variable* term) {
    result.mixes_parameters |= !result.declared && (term->parameter || term->mixes_parameters);
  });
}

bool Draft::averages_parameters(const building::Variable& target,
                                std::span<ir::Value* const> from) const {
  if (!target.parameter) return false;
  std::unordered_set<const building::Variable*> seen;
  int parameters = 0;
  for (std::vector<ir::Value*> terms(from.begin(), from.end()); !terms.empty();) {
    const building::Variable* term = building::variable_of(terms.back());
    terms.pop_back();
    if (term == nullptr || !seen.insert(term).second) continue;
    const ir::Op* maker = term->values.empty() ? nullptr : term->values[0]->maker;
    if (term->mixes_parameters && maker != nullptr && is_arithmetic(*maker)) {
      terms.insert(terms.end(), maker->in.begin(), maker->in.end());
    } else if (term->parameter) {
      ++parameters;
    } else if (!term->type.is_scalar()) {
      return false;
    }
  }
  return seen.contains(&target) && parameters > 1;
}

}  // namespace sluice
