#include "ir/numbering.h"

#include <algorithm>

namespace sluice::ir {
namespace {

void add_writes(const Op& op, std::vector<Variable*>& written) {
  if (op.kind == Kind::kGo) return;  // An inline go body writes only to its own copies.
  for_each_write(op, [&](const Value* value) { written.push_back(value->variable); });
  for (const Region& region : op.regions) {
    for (const Op& inner : region.ops) add_writes(inner, written);
  }
}

// In the order of their numbers.
std::vector<Variable*> written_within(const Op& op) {
  std::vector<Variable*> written;
  add_writes(op, written);
  std::ranges::sort(written, {}, &Variable::number);
  written.erase(std::ranges::unique(written).begin(), written.end());
  return written;
}

}  // namespace

void number_values(Block& block) {
  const auto make = [&](Variable* variable) { return block.add_value(variable); };
  Numbering(make, make).number(block);
}

void Numbering::number(Block& block) {
  for (const Port& param : block.params) define(param.value, nullptr);
  number(block.ops);
  for (Port& result : block.results) read(result.value);
}

void Numbering::number(Ops& ops) {
  for (Op& op : ops) number(op);
}

void Numbering::number(Op& op) {
  if (op.kind != Kind::kWhile) for_each_read(op, [&](Value*& value) { read(value); });
  if (op.regions.empty()) {
    define_results(op);
  } else if (op.kind == Kind::kScope && !contains_failures(op)) {
    number(op.regions[0].ops);  // One path leads to its end.
  } else {
    number_regions(op);
  }
}

void Numbering::number_regions(Op& op) {
  std::vector<Variable*> written = written_within(op);
  if (contains_failures(op)) {
    for_each_write(op, [&](const Value* value) { std::erase(written, value->variable); });
  }
  const size_t mark = undo_.size();
  for (Region& region : op.regions) {
    if (is_loop(op.kind)) merge(written, op, region.arguments);
    if (op.kind == Kind::kWhile) read(op.in[0]);
    if (is_loop(op.kind)) define_results(op);
    number(region.ops);
    for (; undo_.size() > mark; undo_.pop_back())
      current_[undo_.back().first] = undo_.back().second;
  }
  merge(written, op, op.merged);
  if (contains_failures(op)) define_results(op);
}

void Numbering::define_results(Op& op) {
  for_each_write(op, [&](Value* value) { define(value, &op); });
}

void Numbering::define(Value* value, Op* maker) {
  value->maker = maker;
  undo_.emplace_back(value->variable, std::exchange(current_[value->variable], value));
}

void Numbering::read(Value*& value) {
  if (value->is_literal()) return;
  Variable* variable = value->variable;
  value = current_[variable];
  if (value != nullptr) return;
  Value*& initial = initial_[variable];
  if (initial == nullptr) initial = before_(variable);
  value = initial;
}

void Numbering::merge(const std::vector<Variable*>& variables, Op& op,
                      std::vector<Value*>& merges) {
  if (!std::ranges::equal(merges, variables, {}, &Value::variable)) {
    std::unordered_map<const Variable*, Value*> kept;
    for (Value* value : std::exchange(merges, {})) kept.emplace(value->variable, value);
    for (Variable* variable : variables) {
      const auto found = kept.find(variable);
      merges.emplace_back(found != kept.end() ? found->second : make_(variable))->is_merge = true;
    }
  }
  for (Value* value : merges) define(value, &op);
}

}  // namespace sluice::ir
