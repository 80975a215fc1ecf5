#include "builder/core/simplify.h"

#include <unordered_map>

namespace sluice::building {
namespace {

// The builder puts such a difference right before the one op that reads it.
void bypass_zero_subtractions(Ops& ops) {
  for (auto op = ops.begin(); op != ops.end(); ++op) {
    if (!op->speculative || op->text != "sub" || std::next(op) == ops.end()) continue;
    if (op->in[1]->is_literal() || !variable_of(op->in[1])->stays_zero) continue;
    for (ir::Value*& in : std::next(op)->in) {
      if (in->variable == op->out[0]->variable) in = op->in[0];
    }
  }
}

class Simplifier {
 public:
  Simplifier(const Ops& ops, const std::vector<ir::Port>& kept) {
    for (const ir::Port& port : kept) ++reads_[variable_of(port.value)];
    ir::walk(ops, [&](const Op& op) {
      for_each_variable_read(op, [&](const Variable* variable) { ++reads_[variable]; });
      for_each_variable_written(op, [&](const Variable* variable) { ++writes_[variable]; });
    });
  }

  // Backwards, so that an op which only a dropped op read goes too.
  void drop_unused(Ops& ops) {
    for (auto op = ops.end(); op != ops.begin();) {
      --op;
      for (ir::Region& region : op->regions) drop_unused(region.ops);
      if (!op->speculative || op->out.empty() || is_read(*op)) continue;
      for_each_variable_read(*op, [&](const Variable* variable) { --reads_[variable]; });
      op = ops.erase(op);
    }
  }

  // The first `skipped` ops are left as they are.
  void fuse_copies(Ops& ops, int skipped = 0) {
    const auto first = std::next(ops.begin(), skipped);
    for (auto op = first; op != ops.end();) {
      const int actions = op->kind == Kind::kSelect ? 1 : 0;
      for (ir::Region& region : op->regions) fuse_copies(region.ops, actions);
      if (op != first && can_fuse(*std::prev(op), *op)) {
        std::prev(op)->out = op->out;
        std::prev(op)->stops_gradient |= op->stops_gradient;
        op = ops.erase(op);
      } else {
        ++op;
      }
    }
  }

 private:
  bool is_read(const Op& op) {
    bool found = false;
    for_each_variable_written(op, [&](const Variable* variable) { found |= reads_[variable] > 0; });
    return found;
  }

  bool can_fuse(const Op& maker, const Op& copy) {
    if (!ir::is_copy(copy) || maker.out.size() != 1) return false;
    const Variable* between = variable_of(maker.out[0]);
    // A check of sizes takes them from the variable that it writes.
    return between == copy.in[0]->variable && maker.regions.empty() && !between->named &&
           maker.kind != Kind::kCheckSizes && reads_[between] == 1 && writes_[between] == 1;
  }

  std::unordered_map<const Variable*, int> reads_;
  std::unordered_map<const Variable*, int> writes_;
};

}  // namespace

void simplify(Ops& ops, const std::vector<ir::Port>& kept) {
  ir::for_each_list(ops, [](Ops& list) { bypass_zero_subtractions(list); });
  Simplifier simplifier(ops, kept);
  simplifier.drop_unused(ops);
  simplifier.fuse_copies(ops);
}

}  // namespace sluice::building
