#include "language/needed_ops.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

namespace sluice::language {
namespace {

class NeedAnalysis {
 public:
  struct Loop {
    NeededVariables at_start;  // Of an iteration.
    NeededVariables at_end;
  };

  // Turns what is needed after the op into what is needed before. Returns whether the op is needed.
  bool pass(const ir::Op& op, NeededVariables& live, const Loop* loop) {
    bool is_needed = false;
    if (ir::has_trait(op.kind, ir::kEndsPath)) {
      is_needed =
          loop != nullptr && (op.kind == ir::Kind::kBreak || op.kind == ir::Kind::kContinue);
      live = !is_needed                    ? NeededVariables()
             : op.kind == ir::Kind::kBreak ? loop->at_end
                                           : loop->at_start;
    } else if (ir::is_loop(op.kind)) {
      is_needed = pass_loop(op, live);
    } else if (op.regions.empty()) {
      is_needed = erase_results(op, live);
    } else {
      is_needed = erase_results(op, live);
      const NeededVariables after = std::exchange(live, {});
      for (const ir::Region& region : op.regions) {
        NeededVariables own = after;
        is_needed |= pass_all(region.ops, own, loop);
        live.merge(own);
      }
      if (!is_needed) live = after;
    }
    if (!is_needed) return false;
    needed.insert(&op);
    add_operands(op, live);
    return true;
  }

  std::unordered_set<const ir::Op*> needed;

 private:
  static bool erase_results(const ir::Op& op, NeededVariables& live) {
    bool found = false;
    ir::for_each_write(
        op, [&](const ir::Value* out) { found |= live.erase(out->variable->number) > 0; });
    return found;
  }

  static void add_operands(const ir::Op& op, NeededVariables& live) {
    ir::for_each_read(op, [&](const ir::Value* in) {
      if (!in->is_literal()) live.emplace(in->variable->number, in->variable);
    });
  }

  bool pass_all(const ir::Ops& ops, NeededVariables& live, const Loop* loop) {
    bool found = false;
    for (const ir::Op& op : std::views::reverse(ops)) found |= pass(op, live, loop);
    return found;
  }

  bool pass_loop(const ir::Op& op, NeededVariables& live) {
    const auto is_live = [&](const ir::Value* value) {
      return live.contains(value->variable->number);
    };
    if (std::ranges::none_of(op.merged, is_live)) return false;
    // The sets only grow, so an inner loop continues from its result in the previous pass.
    Loop& loop = loops_[&op];
    loop.at_end = live;
    if (op.kind != ir::Kind::kWhile || !op.in[0]->is_absent()) loop.at_start.merge(live);
    if (op.kind == ir::Kind::kWhile) add_operands(op, loop.at_start);
    for (size_t before = SIZE_MAX; before != loop.at_start.size();) {
      before = loop.at_start.size();
      live = loop.at_start;
      pass_all(op.regions[0].ops, live, &loop);
      erase_results(op, live);
      loop.at_start.merge(live);
    }
    live = loop.at_start;
    return true;
  }

  std::unordered_map<const ir::Op*, Loop> loops_;
};

}  // namespace

std::unordered_set<const ir::Op*> find_needed_ops(const ir::Op& op, NeededVariables& variables) {
  NeedAnalysis analysis;
  analysis.pass(op, variables, nullptr);
  return std::move(analysis.needed);
}

}  // namespace sluice::language
