#include "builder/core/emitted.h"

#include <algorithm>

#include "base/text.h"

namespace sluice::building {

EmittedOps::EmittedOps(Draft& draft)
    : draft_(draft),
      began_(draft.path.tick()),
      earlier_ops_(std::ranges::count(*draft.body().ops, false, &Op::speculative)) {}

void EmittedOps::walk(FunctionRef<void(const Op&)> visit) const {
  int64_t seen = 0;
  for (const Op& op : *draft_.body().ops) {
    if (op.speculative || seen++ < earlier_ops_) continue;
    visit(op);
    for (const ir::Region& region : op.regions) {
      ir::walk(region.ops, [&](const Op& inner) {
        if (!inner.speculative) visit(inner);
      });
    }
  }
}

bool EmittedOps::is_outer(const Variable* variable, const std::vector<Var>& args) const {
  const auto is_it = [&](const Var& arg) { return variable_of(arg) == variable; };
  return variable->made_at < began_ && std::ranges::none_of(args, is_it);
}

std::string EmittedOps::outline(const std::vector<Var>& args,
                                const std::vector<Var>& results) const {
  std::string text;
  const auto add_variable = [&](const Variable* variable) {
    // A param that the function declares is made anew by each call.
    if (is_outer(variable, args))
      text += variable->name.empty() ? std::to_string(variable->number) : variable->name;
    text += ',';
  };
  walk([&](const Op& op) {
    text += fmt::format("\n{} {} ", static_cast<int>(op.kind), op.text);
    if (op.value.has_value()) text += to_string(op.value.whole());
    for (const auto& [name, value] : op.attributes) {
      text += name;
      for (const int64_t number : value.ints) text += fmt::format(" {}", number);
      for (const double number : value.floats) text += fmt::format(" {}", number);
      text += join(value.strings) + std::string(value.dtype ? to_string(*value.dtype) : "");
    }
    if (op.kind == Kind::kKernel && draft_.kernels->kernel(op.text).effects == Effects::kReadsRun)
      return;
    for (const ir::Value* in : op.in) {
      if (in->is_literal())
        text += in->literal + ',';
      else
        add_variable(variable_of(in));
    }
  });
  for (const Var& result : results) add_variable(variable_of(result));
  return text;
}

bool EmittedOps::keep_state(const std::vector<Var>& args) const {
  bool found = false;
  walk([&](const Op& op) {
    for_each_variable_written(op,
                              [&](const Variable* variable) { found |= is_outer(variable, args); });
    for_each_variable_read(op, [&](const Variable* variable) {
      found |= variable->type.kind() == Type::Kind::kResource && is_outer(variable, args);
    });
  });
  return found;
}

}  // namespace sluice::building
