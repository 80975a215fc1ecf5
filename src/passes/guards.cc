#include "passes/guards.h"

#include <utility>

#include "passes/rewriter.h"
#include "passes/spans.h"

namespace sluice::passes {
namespace {

// The channel that the branch closes, if it is the kernel's guard. `reads` are by variable.
Value* channel_of_guard(const Op& kernel, const Op& branch, const std::vector<int>& reads) {
  if (kernel.kind != ir::Kind::kKernel || kernel.ok == nullptr || kernel.text == "assign" ||
      branch.kind != ir::Kind::kIfElse || branch.in[0] != kernel.ok ||
      reads[kernel.ok->variable->number] != 1 || !branch.regions[0].ops.empty()) {
    return nullptr;
  }
  const ir::Ops& ops = branch.regions[1].ops;
  if (ops.size() != 2) return nullptr;
  const Op &close = ops.front(), &wait = ops.back();
  const bool gives_up = close.kind == ir::Kind::kClose && close.ok != nullptr &&
                        reads[close.ok->variable->number] == 0 && wait.kind == ir::Kind::kSelect &&
                        wait.regions.empty();
  // A channel that a kernel gives could be gone by the time that the guard is put back.
  if (!gives_up ||
      (close.in[0]->maker != nullptr && close.in[0]->maker->kind == ir::Kind::kKernel)) {
    return nullptr;
  }
  return close.in[0];
}

}  // namespace

Guards::Guards(ir::Block& block) : block_(block) {
  std::vector<int> reads(block.variables.size());
  for (const ir::Port& result : block.results) ++reads[result.value->variable->number];
  ir::walk(block.ops, [&](const Op& op) {
    ir::for_each_read(op, [&](const Value* value) {
      if (!value->is_literal()) ++reads[value->variable->number];
    });
  });
  ir::for_each_list(block.ops, [&](ir::Ops& ops) { take_off(ops, reads); });
}

void Guards::take_off(ir::Ops& ops, const std::vector<int>& reads) {
  const Value* closed = nullptr;
  for (auto op = ops.begin(); op != ops.end() && std::next(op) != ops.end(); ++op) {
    // The channel must stay alive at a safe point for as long as a guard follows.
    if (has_safe_point(*op)) closed = nullptr;
    const auto branch = std::next(op);
    Value* channel = channel_of_guard(*op, *branch, reads);
    if (channel == nullptr) continue;
    if (std::exchange(closed, channel) != channel) {
      runs_.push_back(
          {&ops, ops.insert(op, {.kind = ir::Kind::kKeep, .site = block_.site, .in = {channel}})});
    }
    Run& run = runs_.back();
    run.branches.splice(run.branches.end(), ops, branch);
    run.by_kernel.emplace(op->site, branch);
    op->guard = runs_.size();
    op->ok = nullptr;
  }
}

void Guards::put_back() {
  if (runs_.empty()) return;
  std::vector<Op> models;
  models.reserve(runs_.size());
  for (const Run& run : runs_) models.push_back(run.branches.front());
  ir::for_each_list(block_.ops, [&](ir::Ops& ops) {
    for (auto op = ops.begin(); op != ops.end(); ++op) {
      if (op->guard == 0 || (is_pure(*op) && !may_fail(*op))) continue;
      Run& run = runs_[op->guard - 1];
      const auto next = std::next(op);
      if (auto own = run.by_kernel.extract(op->site)) {
        ops.splice(next, run.branches, own.mapped());
      } else {
        ops.insert(next, models[op->guard - 1]);
      }
      std::next(op)->in[0] = op->ok = block_.add_temporary(DType::kBool);
    }
  });
  // The others are never taken, but a snapshot may have a block waiting in one.
  for (Run& run : runs_) {
    for (Op& branch : run.branches) branch.in[0] = block_.add_constant(true);
    run.list->splice(run.anchor, run.branches);
  }
}

}  // namespace sluice::passes
