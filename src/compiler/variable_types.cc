#include "compiler/variable_types.h"

#include "base/fail.h"
#include "base/text.h"
#include "program/literal.h"
#include "tensor/type_rules.h"

namespace sluice {

VariableTypes::VariableTypes(const ir::Block& block, Hindsight& hindsight)
    : block_(block), known_(block.variables.size()), hindsight_(hindsight) {}

const Type& VariableTypes::read(ir::Value& value) const {
  if (value.is_absent()) fail("an operand is missing");
  const Known& variable = known_[value.variable->number];
  if (!variable.met) {
    std::vector<std::string> names;
    for (const ir::Variable& other : block_.variables) {
      if (known_[other.number].met && !other.name.empty()) names.push_back(other.name);
    }
    fail("{} is not a param, and no earlier op assigns it{}", quote(value.text()),
         suggest(value.text(), names));
  }
  if (!variable.type) throw FollowsFromError{};
  return value.type = *variable.type;
}

const std::optional<Type>& VariableTypes::type_of(const ir::Value& value) const {
  return known_[value.variable->number].type;
}

void VariableTypes::declare(const ir::Variable& variable, const Type& type) {
  const std::string& name = variable.name;
  if (name.empty()) fail("a variable's name is missing");
  if (is_literal(name)) fail("{} is a literal, and cannot name a variable", quote(name));
  known_[variable.number].met = true;
  settle(variable, type);
  std::optional<Type>& fixed = known_[variable.number].type;
  if (!fixed) fixed = type;
  if (!same_but_for_sizes(*fixed, type)) {
    fail("{} is {}, and cannot be assigned {}", quote(name), to_string(*fixed), to_string(type));
  }
}

void VariableTypes::assign(ir::Value& value, const Type& type) {
  declare(*value.variable, type);
  set_sizes(value.variable->number, type);
  value.type = type;
}

void VariableTypes::assign_after_error(const ir::Op& op) {
  ir::for_each_write(op, [&](const ir::Value* value) { known(*value).met = true; });
}

void VariableTypes::set_sizes(uint32_t number, const Type& type) {
  Known& variable = known_[number];
  if (type.is_scalar() || (variable.sizes_known && *variable.type == type)) return;
  if (open_branches_ > 0) undo_.push_back({number, *variable.type, variable.sizes_known});
  variable.type = type;
  variable.sizes_known = true;
}

std::vector<uint32_t> VariableTypes::branches(size_t count,
                                              const std::function<void(size_t)>& visit) {
  // A jump may leave a branch anywhere, so every type that a variable had in it counts.
  Types seen;
  const size_t mark = undo_.size();
  ++open_branches_;
  for (size_t branch = 0; branch < count; ++branch) {
    visit(branch);
    for (; undo_.size() > mark; undo_.pop_back()) {
      const Change& change = undo_.back();
      Known& variable = known_[change.number];
      Type& merged = seen.try_emplace(change.number, *variable.type).first->second;
      merged = widen(merged, *variable.type);
      if (same_but_for_sizes(change.type, *variable.type)) variable.type = change.type;
      variable.sizes_known = change.sizes_known;
    }
  }
  --open_branches_;
  std::vector<uint32_t> changed;
  for (const auto& [number, type] : seen) {
    const Known& variable = known_[number];
    const Type after = variable.sizes_known ? widen(type, *variable.type) : type;
    if (variable.sizes_known && after != *variable.type) changed.push_back(number);
    set_sizes(number, after);
  }
  return changed;
}

void VariableTypes::loop(const ir::Op& op, const std::function<void()>& visit_body) {
  Types& varying = hindsight_.loops[&op];
  for (const auto& [number, type] : varying) {
    const Known& variable = known_[number];
    if (variable.sizes_known && same_but_for_sizes(*variable.type, type)) {
      set_sizes(number, widen(*variable.type, type));
    }
  }
  for (const uint32_t number : branches(1, [&](size_t) { visit_body(); })) {
    varying.insert_or_assign(number, *known_[number].type);
    hindsight_.grew = true;
  }
}

void VariableTypes::settle(const ir::Variable& variable, const Type& wanted) {
  Known& list = known_[variable.number];
  if (!list.provisional || wanted.kind() != Type::Kind::kList) return;
  if (same_but_for_sizes(*list.type, wanted)) return;
  list.provisional = false;
  list.type = wanted;
  hindsight_.lists.emplace(variable.number, wanted);
  hindsight_.grew = true;
}

}  // namespace sluice
