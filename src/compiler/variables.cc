#include "compiler/variables.h"

#include <bit>

#include "base/fail.h"
#include "base/text.h"
#include "program/literal.h"
#include "tensor/type_rules.h"

namespace sluice {

Variables::Variables(Hindsight& hindsight) : hindsight_(hindsight) {
  static_assert(kReturnSlot == 0 && kScratchSlot == 1);
  temporary(DType::kInt64);
  temporary(DType::kInt64);
}

bool Variables::is_object(Slot slot) const {
  return variables_[slot].type && SlotType(*variables_[slot].type).is_object;
}

Slot Variables::find(const std::string& name) const {
  if (name.empty()) fail("an operand is missing");
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) {
    std::vector<std::string> names;
    for (const Variable& variable : variables_) {
      if (!variable.name.empty()) names.push_back(variable.name);
    }
    fail("{} is not a param, and no earlier op assigns it{}", quote(name), suggest(name, names));
  }
  if (!variables_[found->second].type) throw FollowsFromError{};
  return found->second;
}

std::optional<Type> Variables::type_of(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? std::nullopt : variables_[found->second].type;
}

Slot Variables::named(const std::string& name) {
  const auto [entry, added] = by_name_.try_emplace(name, variables_.size());
  if (added) variables_.push_back({.name = name});
  return entry->second;
}

Slot Variables::declare(const std::string& name, const Type& type) {
  if (name.empty()) fail("a variable's name is missing");
  if (is_literal(name)) fail("{} is a literal, and cannot name a variable", quote(name));
  const Slot slot = named(name);
  settle(slot, type);
  std::optional<Type>& fixed = variables_[slot].type;
  if (!fixed) fixed = type;
  if (!same_but_for_sizes(*fixed, type)) {
    fail("{} is {}, and cannot be assigned {}", quote(name), to_string(*fixed), to_string(type));
  }
  return slot;
}

Slot Variables::assign(const std::string& name, const Type& type) {
  const Slot slot = declare(name, type);
  set_sizes(slot, type);
  return slot;
}

void Variables::assign_after_error(const std::string& name) { named(name); }

Slot Variables::temporary(const Type& type) {
  variables_.push_back({.type = type});
  return variables_.size() - 1;
}

Slot Variables::loop_state(const Type& type, SiteId loop, SavedSlot::Part part) {
  variables_.push_back({.type = type, .part = part, .loop = loop});
  return variables_.size() - 1;
}

Slot Variables::literal(const Tensor& scalar) {
  const Word word = to_word(scalar, Type(scalar.dtype()));
  const auto [entry, added] =
      literals_.try_emplace({scalar.dtype(), std::bit_cast<int64_t>(word)}, variables_.size());
  if (added) variables_.push_back({.type = scalar.dtype(), .initial = word});
  return entry->second;
}

void Variables::set_sizes(Slot slot, const Type& type) {
  Variable& variable = variables_[slot];
  if (type.is_scalar() || (variable.sizes_known && *variable.type == type)) return;
  if (open_branches_ > 0) undo_.push_back({slot, *variable.type, variable.sizes_known});
  variable.type = type;
  variable.sizes_known = true;
}

std::vector<Slot> Variables::branches(int count, const std::function<void(int)>& visit) {
  // A jump may leave a branch anywhere, so every type that a variable had in it counts.
  std::map<Slot, Type> seen;
  const size_t mark = undo_.size();
  ++open_branches_;
  for (int branch = 0; branch < count; ++branch) {
    visit(branch);
    for (; undo_.size() > mark; undo_.pop_back()) {
      const Change& change = undo_.back();
      Variable& variable = variables_[change.slot];
      Type& merged = seen.try_emplace(change.slot, *variable.type).first->second;
      merged = widen(merged, *variable.type);
      if (same_but_for_sizes(change.type, *variable.type)) variable.type = change.type;
      variable.sizes_known = change.sizes_known;
    }
  }
  --open_branches_;
  std::vector<Slot> changed;
  for (const auto& [slot, type] : seen) {
    const Variable& variable = variables_[slot];
    const Type after = variable.sizes_known ? widen(type, *variable.type) : type;
    if (variable.sizes_known && after != *variable.type) changed.push_back(slot);
    set_sizes(slot, after);
  }
  return changed;
}

void Variables::loop(const proto::OpDesc& op, const std::function<void()>& visit_body) {
  std::map<std::string, Type>& varying = hindsight_.loops[&op];
  for (const auto& [name, type] : varying) {
    const Slot slot = named(name);
    const Variable& variable = variables_[slot];
    if (variable.sizes_known && same_but_for_sizes(*variable.type, type)) {
      set_sizes(slot, widen(*variable.type, type));
    }
  }
  for (const Slot slot : branches(1, [&](int) { visit_body(); })) {
    varying.insert_or_assign(variables_[slot].name, *variables_[slot].type);
    hindsight_.grew = true;
  }
}

void Variables::settle(Slot slot, const Type& wanted) {
  Variable& variable = variables_[slot];
  if (!variable.provisional || wanted.kind() != Type::Kind::kList) return;
  if (same_but_for_sizes(*variable.type, wanted)) return;
  variable.provisional = false;
  variable.type = wanted;
  hindsight_.lists.emplace(variable.name, wanted);
  hindsight_.grew = true;
}

}  // namespace sluice
