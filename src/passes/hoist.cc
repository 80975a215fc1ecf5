// A hoisted op stays where it is, inside a kOnce: it runs the first time that the loop reaches it,
// and later turns take its results from a cache. So a loop that never reaches it neither pays for
// it nor fails in it, and a resumed block, whose caches are empty, makes them again.
#include <algorithm>
#include <unordered_map>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

// Ops on scalars alone cost about as much as looking into a cache.
bool is_worth_caching(const Op& op) {
  const auto is_scalar = [](const Value* value) { return value->type.is_scalar(); };
  const auto is_tensor = [](const Value* value) { return value->type.is_tensor(); };
  return !is_copy(op) && op.text != "size" && std::ranges::all_of(op.out, is_tensor) &&
         !(std::ranges::all_of(op.in, is_scalar) && std::ranges::all_of(op.out, is_scalar));
}

class Hoisting {
 public:
  explicit Hoisting(ir::Block& block) : block_(block) {}

  void visit(ir::Ops& ops) {
    for (auto op = ops.begin(); op != ops.end();) {
      const auto first = op;
      const size_t depth = note_depth(*op);
      if (!is_hoistable(*op, depth)) {
        visit_regions(ops, op++);
        continue;
      }
      do {
        ++op;
      } while (op != ops.end() && note_depth(*op) == depth && is_hoistable(*op, depth));
      cache(ops, first, op, loops_[depth]);
    }
  }

 private:
  struct Loop {
    ir::Ops* list;
    ir::Ops::iterator op;
  };

  bool is_hoistable(const Op& op, size_t depth) const {
    return depth < loops_.size() && is_worth_caching(op);
  }

  // How many of the open loops, from the outermost, the op's results may change with.
  size_t note_depth(const Op& op) {
    size_t depth = is_pure(op) ? 0 : loops_.size();
    for (const Value* value : op.in) {
      const auto known = depths_.find(value);
      if (known != depths_.end()) depth = std::max(depth, known->second);
    }
    depth = std::min(depth, loops_.size());
    ir::for_each_write(op, [&](const Value* value) { depths_[value] = depth; });
    for (const Value* value : op.merged) depths_[value] = depth;
    return depth;
  }

  void visit_regions(ir::Ops& ops, ir::Ops::iterator op) {
    if (is_loop(op->kind)) {
      loops_.push_back({&ops, op});
      for (const Value* value : op->regions[0].arguments) depths_[value] = loops_.size();
      ir::for_each_write(*op, [&](const Value* value) { depths_[value] = loops_.size(); });
    }
    for (ir::Region& region : op->regions) visit(region.ops);
    if (is_loop(op->kind)) loops_.pop_back();
  }

  void cache(ir::Ops& ops, ir::Ops::iterator first, ir::Ops::iterator end, const Loop& loop) {
    Value* flag = block_.add_temporary(DType::kBool);
    Op& forget = *loop.list->insert(
        loop.op, {.kind = ir::Kind::kForget, .site = block_.site, .out = {flag}});
    Op& once = *ops.insert(first, {.kind = ir::Kind::kOnce,
                                   .site = block_.site,
                                   .in = {flag},
                                   .regions = std::vector<ir::Region>(1),
                                   .span = first->span});
    ir::Ops& hoisted = once.regions[0].ops;
    hoisted.splice(hoisted.end(), ops, first, end);

    // The program's variables are still written on every turn, from temporaries.
    const uint32_t span = ++block_.spans;
    std::vector<std::pair<Value*, Value*>> results;
    std::unordered_map<const Value*, Value*> temporaries;
    for (Op& op : hoisted) {
      op.span = span;
      for (Value*& value : op.in) {
        if (!temporaries.contains(value)) continue;
        --value->uses;
        value = temporaries.at(value);
        ++value->uses;
      }
      for (Value*& out : op.out) {
        Value* temporary = temporaries[out] = block_.add_temporary(out->type);
        temporary->maker = &op;
        results.emplace_back(std::exchange(out, temporary), temporary);
      }
    }
    for (const auto& [value, temporary] : results) {
      if (value->uses == 0 && !value->pinned) continue;
      temporary->pinned = true;
      ++temporary->uses;
      forget.out.push_back(block_.add_value(temporary->variable, temporary->type));
      value->maker = &*ops.insert(end, copy_op(value, temporary, block_.site));
      value->maker->span = once.span;
    }
  }

  ir::Block& block_;
  std::vector<Loop> loops_;
  std::unordered_map<const Value*, size_t> depths_;  // Absent means 0.
};

}  // namespace

void hoist_invariants(ir::Block& block, const Registry& /*kernels*/) {
  Hoisting(block).visit(block.ops);
}

}  // namespace sluice::passes
