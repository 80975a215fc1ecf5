#include "passes/spans.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

// Whether control may do anything but fall through to the next op.
bool steers(const Op& op) { return !op.regions.empty() || has_trait(op.kind, ir::kEndsPath); }

// By variable: whether a value of it may be read after paths have met.
std::vector<bool> merged_and_read(const ir::Block& block) {
  std::vector<bool> read(block.variables.size());
  for (const ir::Port& result : block.results) read[result.value->variable->number] = true;
  ir::walk(block.ops, [&](const Op& op) {
    ir::for_each_read(op, [&](const Value* value) {
      if (value->is_merge) read[value->variable->number] = true;
    });
  });
  return read;
}

// Numbers the spans, and pins the values that may reach a merge. `may_be_left` is set inside a
// scope that contains failures. There any value of a merged variable may reach the merge, so each
// op that defines one ends its span. Elsewhere a value that is overwritten before the next branch
// cannot.
void divide(ir::Block& block, ir::Ops& ops, const std::vector<bool>& merges, bool may_be_left) {
  std::unordered_map<const ir::Variable*, Value*> latest;
  uint32_t span = ++block.spans;
  for (Op& op : ops) {
    if (has_safe_point(op)) span = ++block.spans;
    op.span = span;
    for (ir::Region& region : op.regions) {
      divide(block, region.ops, merges, may_be_left || contains_failures(op));
    }
    if (steers(op)) latest = {};
    ir::for_each_write(op, [&](Value* value) {
      if (!merges[value->variable->number]) return;
      value->pinned = true;
      if (may_be_left) {
        span = ++block.spans;
      } else if (Value* overwritten = std::exchange(latest[value->variable], value)) {
        overwritten->pinned = false;
      }
    });
  }
}

bool comes_from_outside(const Value& value, const Op& reader) {
  return value.maker == nullptr || !value.maker->regions.empty() ||
         value.maker->span != reader.span;
}

// A kKeep goes at the last point where control entered, since only from there is the reader sure to
// run.
void pin_and_keep(const ir::Block& block, ir::Ops& ops) {
  auto entry = ops.begin();
  Op* keep = nullptr;
  std::unordered_set<const Value*> kept;
  const auto enter = [&](ir::Ops::iterator at) {
    entry = at;
    keep = nullptr;
    kept = {};
  };
  uint32_t span = 0;
  for (auto op = ops.begin(); op != ops.end(); ++op) {
    if (std::exchange(span, op->span) != op->span) enter(op);
    const bool is_safe_point = has_safe_point(*op);
    ir::for_each_read(*op, [&](Value* value) {
      ++value->uses;
      if (value->is_literal() || !comes_from_outside(*value, *op)) return;
      value->pinned = true;
      if (is_safe_point || !kept.insert(value).second) return;
      if (keep == nullptr) {
        keep = &*ops.insert(entry, {.kind = ir::Kind::kKeep, .site = block.site, .span = op->span});
      }
      keep->in.push_back(value);
      ++value->uses;
    });
    if (is_safe_point || steers(*op)) enter(std::next(op));
  }
}

// A kOnce's operands include its region's, which may read a value that has left its variable.
void for_each_operand(Op& op, FunctionRef<void(Value*&)> visit) {
  ir::for_each_read(op, visit);
  if (op.kind != ir::Kind::kOnce) return;
  for (Op& hoisted : op.regions[0].ops) ir::for_each_read(hoisted, visit);
}

// Copies a value that is still needed when its variable is next assigned.
void save_overwritten(ir::Block& block, ir::Ops& ops) {
  std::unordered_map<const Value*, const Op*> last_reader;
  for (Op& op : ops) for_each_operand(op, [&](Value*& value) { last_reader[value] = &op; });
  std::unordered_map<const ir::Variable*, Value*> held;
  std::unordered_map<const Value*, Value*> copies;
  for (auto op = ops.begin(); op != ops.end(); ++op) {
    for_each_operand(*op, [&](Value*& value) {
      const auto last = last_reader.find(value);
      if (last != last_reader.end() && last->second == &*op) last_reader.erase(last);
      if (const auto copy = copies.find(value); copy != copies.end()) value = copy->second;
      if (op->kind == ir::Kind::kKeep) held[value->variable] = value;
    });
    const auto define = [&](Value* value) {
      Value* old = std::exchange(held[value->variable], value);
      if (old == nullptr || !last_reader.contains(old)) return;
      Value* copy = copies[old] = block.add_temporary(old->type);
      copy->maker = &*ops.insert(op, copy_op(copy, old, block.site));
    };
    ir::for_each_write(*op, define);
    std::ranges::for_each(op->merged, define);
  }
}

}  // namespace

bool has_safe_point(const Op& op) {
  return has_trait(op.kind, ir::kSafePoint) ||
         std::ranges::any_of(op.regions, [](const ir::Region& region) {
           return std::ranges::any_of(region.ops, has_safe_point);
         });
}

void mark_spans(ir::Block& block) {
  divide(block, block.ops, merged_and_read(block), /*may_be_left=*/false);
  ir::for_each_list(block.ops, [&](ir::Ops& ops) { pin_and_keep(block, ops); });
}

void separate_values(ir::Block& block) {
  std::vector<int> definitions(block.variables.size());
  for (const ir::Port& param : block.params) ++definitions[param.value->variable->number];
  ir::walk(block.ops, [&](Op& op) {
    ir::for_each_write(op, [&](const Value* value) { ++definitions[value->variable->number]; });
  });
  // An op that has moved down may now come after a later write to the same variable.
  ir::walk(block.ops, [&](Op& op) {
    for (Value* out : op.out) {
      if (op.rewritten && !out->pinned && definitions[out->variable->number] > 1) {
        out->variable = block.add_variable();
      }
    }
  });
  ir::for_each_list(block.ops, [&](ir::Ops& ops) { save_overwritten(block, ops); });
}

}  // namespace sluice::passes
