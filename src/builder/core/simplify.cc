#include "builder/core/simplify.h"

#include <unordered_map>
#include <unordered_set>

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

// Finds the speculative ops that others depend on. Counting reads would not do: a sum that a loop
// adds to reads itself.
class UsedOps {
 public:
  UsedOps(const Ops& ops, const std::vector<ir::Port>& kept) {
    survey(ops, nullptr);
    for (const ir::Port& port : kept) note_read(variable_of(port.value));
    while (!waiting_.empty()) {
      const Op* op = waiting_.back();
      waiting_.pop_back();
      if (op->speculative && !used_.insert(op).second) continue;
      for_each_variable_read(*op, [&](const Variable* variable) { note_read(variable); });
      if (const auto parent = parents_.find(op); parent != parents_.end()) {
        waiting_.push_back(parent->second);
      }
    }
  }

  void drop_others(Ops& ops) const {
    ops.remove_if([&](const Op& op) { return op.speculative && !used_.contains(&op); });
  }

 private:
  void survey(const Ops& ops, const Op* parent) {
    for (const Op& op : ops) {
      if (parent != nullptr && parent->speculative) parents_.emplace(&op, parent);
      for (const ir::Region& region : op.regions) survey(region.ops, &op);
      if (!op.speculative || (op.out.empty() && op.regions.empty())) {
        waiting_.push_back(&op);
      } else {
        for_each_variable_written(op, [&](const Variable* out) { writers_[out].push_back(&op); });
      }
    }
  }

  void note_read(const Variable* variable) {
    if (const auto writers = writers_.extract(variable)) {
      waiting_.insert(waiting_.end(), writers.mapped().begin(), writers.mapped().end());
    }
  }

  std::unordered_map<const Variable*, std::vector<const Op*>> writers_;  // For unread variables.
  std::unordered_map<const Op*, const Op*> parents_;                     // Speculative ones only.
  std::unordered_set<const Op*> used_;
  std::vector<const Op*> waiting_;
};

class Simplifier {
 public:
  Simplifier(const Ops& ops, const std::vector<ir::Port>& kept) {
    for (const ir::Port& port : kept) ++reads_[variable_of(port.value)];
    ir::walk(ops, [&](const Op& op) {
      for_each_variable_read(op, [&](const Variable* variable) { ++reads_[variable]; });
      for_each_variable_written(op, [&](const Variable* variable) { ++writes_[variable]; });
    });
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
  const UsedOps used(ops, kept);
  ir::for_each_list(ops, [&](Ops& list) { used.drop_others(list); });
  Simplifier(ops, kept).fuse_copies(ops);
}

}  // namespace sluice::building
