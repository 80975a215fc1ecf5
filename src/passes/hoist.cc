// A hoisted op stays in place, inside a kOnce: it runs the first time that the loop reaches it, and
// later iterations take its results from a cache. So a loop that never reaches the op neither pays
// for it nor fails in it, and a resumed block, whose caches are empty, recomputes the results.
#include <algorithm>
#include <unordered_map>

#include "passes/invariants.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

bool is_scalar(const Value* value) { return value->type.is_scalar(); }

// A tensor made from scalars, as by fill, is usually written to or sent away next. Caching it would
// only hold memory.
bool only_creates(const Op& op) { return std::ranges::all_of(op.in, is_scalar); }

// Ops on scalars alone cost about as much as looking into a cache.
bool is_worth_caching(const Op& op) {
  const auto is_tensor = [](const Value* value) { return value->type.is_tensor(); };
  return !is_copy(op) && op.text != "size" && std::ranges::all_of(op.out, is_tensor) &&
         !(std::ranges::all_of(op.in, is_scalar) && std::ranges::all_of(op.out, is_scalar));
}

class Hoisting {
 public:
  explicit Hoisting(ir::Block& block) : block_(block), invariants_(block) {}

  void visit(ir::Ops& ops) {
    for (auto op = ops.begin(); op != ops.end();) {
      const auto first = op;
      const size_t depth = hoisted_depth(*op);
      if (depth == loops_.size()) {
        visit_regions(ops, op++);
        continue;
      }
      while (op != ops.end() && op->span == first->span && hoisted_depth(*op) == depth) ++op;
      if (!std::all_of(first, op, only_creates)) cache(ops, first, op, loops_[depth]);
    }
  }

 private:
  struct Loop {
    ir::Ops* list;
    ir::Ops::iterator op;
  };

  // How many of the enclosing loops the op must stay inside.
  size_t hoisted_depth(const Op& op) const {
    return is_pure(op) && is_worth_caching(op) ? invariants_.depth(op.out[0]) : loops_.size();
  }

  void visit_regions(ir::Ops& ops, ir::Ops::iterator op) {
    if (is_loop(op->kind)) loops_.push_back({&ops, op});
    for (ir::Region& region : op->regions) visit(region.ops);
    if (is_loop(op->kind)) loops_.pop_back();
  }

  void cache(ir::Ops& ops, ir::Ops::iterator first, ir::Ops::iterator end, const Loop& loop) {
    ++block_.edits;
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

    // The program's variables are still written in every iteration, from temporaries.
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
  const Invariants invariants_;
  std::vector<Loop> loops_;
};

}  // namespace

void hoist_invariants(ir::Block& block, const Registry& /*kernels*/) {
  Hoisting(block).visit(block.ops);
}

}  // namespace sluice::passes
