#include "ir/numbering.h"

#include <algorithm>
#include <utility>

namespace sluice::ir {
namespace {

// In the order of their numbers.
std::vector<Variable*> written_within(const Op& op) {
  std::vector<Variable*> written;
  const auto add_writes = [&](const Op& part) {
    for_each_write(part, [&](const Value* value) { written.push_back(value->variable); });
  };
  add_writes(op);
  for (const Region& region : op.regions) walk(region.ops, add_writes);
  std::ranges::sort(written, {}, &Variable::number);
  written.erase(std::ranges::unique(written).begin(), written.end());
  return written;
}

class Numbering {
 public:
  explicit Numbering(Block& block) : block_(block), current_(block.variables.size()) {}

  void run() {
    for (const Port& param : block_.params) define(param.value, nullptr);
    number(block_.ops);
    for (Port& result : block_.results) read(result.value);
  }

 private:
  void define(Value* value, Op* maker) {
    value->maker = maker;
    const uint32_t number = value->variable->number;
    undo_.emplace_back(number, std::exchange(current_[number], value));
  }

  void read(Value*& value) {
    if (value->is_literal()) return;
    Value*& current = current_[value->variable->number];
    if (current == nullptr) current = block_.add_value(value->variable);
    value = current;
  }

  std::vector<Value*> merge(const std::vector<Variable*>& variables, Op& op) {
    std::vector<Value*> merges;
    merges.reserve(variables.size());
    for (Variable* variable : variables) {
      merges.emplace_back(block_.add_value(variable))->is_merge = true;
      define(merges.back(), &op);
    }
    return merges;
  }

  void number(Ops& ops) {
    for (Op& op : ops) {
      if (op.kind != Kind::kWhile) for_each_read(op, [&](Value*& value) { read(value); });
      if (op.regions.empty()) {
        for_each_write(op, [&](Value* value) { define(value, &op); });
      } else if (op.kind == Kind::kScope) {
        number(op.regions[0].ops);  // One path leads to its end.
      } else {
        number_regions(op);
      }
    }
  }

  void number_regions(Op& op) {
    const std::vector<Variable*> written = written_within(op);
    const size_t mark = undo_.size();
    for (Region& region : op.regions) {
      if (is_loop(op.kind)) region.arguments = merge(written, op);
      if (op.kind == Kind::kWhile) read(op.in[0]);
      for_each_write(op, [&](Value* value) { define(value, &op); });
      number(region.ops);
      for (; undo_.size() > mark; undo_.pop_back()) {
        current_[undo_.back().first] = undo_.back().second;
      }
    }
    op.merged = merge(written, op);
  }

  Block& block_;
  std::vector<Value*> current_;  // By variable.
  std::vector<std::pair<uint32_t, Value*>> undo_;
};

}  // namespace

void number_values(Block& block) { Numbering(block).run(); }

}  // namespace sluice::ir
