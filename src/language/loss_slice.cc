#include "language/loss_slice.h"

#include <algorithm>
#include <ranges>

#include "language/needed_ops.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice::language {
namespace {

bool can_have_gradient(const Type& type) {
  if (type.kind() == Type::Kind::kList) return can_have_gradient(type.elements()[0]);
  return type.is_tensor() && is_float(type.dtype());
}

}  // namespace

LossSlice::LossSlice(const ir::Block& block, const ir::Op& request, const Sites& sites) {
  for (SiteId site = request.site; site != block.site; site = sites[site].parent) {
    around_.insert(site);
  }
  for (const ir::Value* input : std::span(request.in).subspan(1)) wanted_.insert(input->variable);
  read_.insert(request.in.begin(), request.in.end());
  follow_all(block);
  collect(request);
  // Now that the inputs' values are known, one may be found to lead to another.
  sources_.insert(inputs.begin(), inputs.end());
  wanted_.clear();
  active_variables_.clear();
  active_values_.clear();
  path_.clear();
  ops.clear();
  leaves.clear();
  nested.clear();
  obstacle = nullptr;
  follow_all(block);
  collect(request);
}

const Type& LossSlice::type_of(const ir::Value& value) const {
  return value.is_merge && !read_.contains(&value) ? widest_.at(value.variable) : value.type;
}

void LossSlice::follow_all(const ir::Block& block) {
  held_.clear();
  for (const ir::Port& param : block.params) {
    held_[param.value->variable] = param.value;
    widest_.emplace(param.value->variable, param.type);
  }
  follow(block.ops);
}

void LossSlice::note_values(const ir::Op& op) {
  read_.insert(op.in.begin(), op.in.end());
  ir::for_each_write(op, [&](const ir::Value* value) {
    held_[value->variable] = value;
    Type& widest = widest_.try_emplace(value->variable, value->type).first->second;
    if (same_but_for_sizes(widest, value->type)) widest = widen(widest, value->type);
  });
}

bool LossSlice::is_input(const ir::Value* value) const {
  return wanted_.contains(value->variable) || sources_.contains(value);
}

bool LossSlice::passes_activity(const ir::Op& op) const {
  if (op.kind == ir::Kind::kKernel && op.text == "stop_gradient") return false;
  return std::ranges::any_of(op.in, [&](const ir::Value* value) {
    return is_input(value) || active_variables_.contains(value->variable);
  });
}

// What later comes out of a map or a channel may be what the op has put in.
void LossSlice::activate_containers(const ir::Op& op) {
  if (op.kind != ir::Kind::kKernel && op.kind != ir::Kind::kSend) return;
  for (const ir::Value* value : op.in) {
    const Type::Kind kind = value->type.kind();
    if (kind == Type::Kind::kResource || (kind == Type::Kind::kChannel && value == op.in[0])) {
      active_variables_.insert(value->variable);
    }
  }
}

void LossSlice::follow(const ir::Ops& list) {
  const auto is_around = [&](const ir::Op& op) { return around_.contains(op.site); };
  for (const ir::Op& op : list) {
    if (is_around(op)) {
      for (const ir::Region& region : op.regions) {
        if (std::ranges::none_of(region.ops, is_around)) continue;
        // Values carried from earlier iterations are constants in this one.
        for (const ir::Value* carried : region.arguments) {
          active_variables_.erase(carried->variable);
          held_[carried->variable] = carried;
        }
        note_values(op);
        follow(region.ops);
      }
      // A select's action shares the site of its case, so keep following the case's ops.
      if (op.kind == ir::Kind::kKernel || !op.regions.empty()) return;
    }
    if (!op.regions.empty()) {
      const bool is_plain_scope = op.kind == ir::Kind::kScope && !ir::contains_failures(op);
      is_plain_scope ? follow(op.regions[0].ops) : follow_finished(op);
      continue;
    }
    note_values(op);
    const bool passes = passes_activity(op);
    if (passes) path_.push_back(&op);
    if (passes) activate_containers(op);
    for (const ir::Value* out : op.out) {
      active_variables_.erase(out->variable);
      if (!passes || !can_have_gradient(out->type)) continue;
      active_variables_.insert(out->variable);
      active_values_.insert(out);
    }
  }
}

void LossSlice::follow_finished(const ir::Op& op) {
  Held& found = before_[&op];
  const auto note_found = [&](const ir::Value* value) {
    const auto held = held_.find(value->variable);
    if (held != held_.end()) found.insert(*held);
  };
  std::ranges::for_each(op.merged, note_found);
  for (const auto& [variable, value] : found) {
    if (sources_.contains(value)) active_variables_.insert(variable);
  }
  ir::for_each_read(op, note_found);
  for (const ir::Region& region : op.regions) {
    ir::walk(region.ops, [&](const ir::Op& inner) { ir::for_each_read(inner, note_found); });
  }
  for (const ir::Region& region : op.regions) {
    ir::walk(region.ops, [&](const ir::Op& inner) { note_values(inner); });
  }
  note_values(op);
  path_.push_back(&op);
  for (size_t before = SIZE_MAX; before != active_variables_.size();) {
    before = active_variables_.size();
    for (const ir::Region& region : op.regions) {
      ir::walk(region.ops, [&](const ir::Op& inner) {
        if (!passes_activity(inner)) return;
        activate_containers(inner);
        for (const ir::Value* out : inner.out) {
          if (can_have_gradient(out->type)) active_variables_.insert(out->variable);
        }
      });
    }
  }
  for (const ir::Value* merged : op.merged) {
    held_[merged->variable] = merged;
    if (active_variables_.contains(merged->variable)) active_values_.insert(merged);
  }
}

const LossSlice::Nested& LossSlice::slice_nested(
    const ir::Op& op, const std::unordered_set<const ir::Value*>& reached) {
  Nested& part = nested[&op];
  NeededVariables variables;
  for (const ir::Value* merged : op.merged) {
    if (!reached.contains(merged)) continue;
    part.leaving.push_back(merged);
    variables.emplace(merged->variable->number, merged->variable);
  }
  part.needed = find_needed_ops(op, variables);
  for (const auto& [number, variable] : variables) {
    // If it holds nothing, the verifier says so later.
    const auto found = before_.at(&op).find(variable);
    if (found == before_.at(&op).end() || !widest_.contains(variable)) continue;
    part.entering.push_back(found->second);
    if (is_input(found->second) &&
        std::ranges::count(op.merged, variable, &ir::Value::variable) > 0) {
      obstacle = &op;
    }
  }
  return part;
}

void LossSlice::collect(const ir::Op& request) {
  std::unordered_set<const ir::Value*> reached;
  std::unordered_set<const ir::Op*> needed;
  std::unordered_map<const ir::Variable*, const ir::Value*> latest;
  std::unordered_map<const ir::Value*, size_t> leaf_numbers;
  const auto reach = [&](const ir::Value* value, const ir::Op& reader) {
    if (value->is_literal()) return;
    if (is_input(value) && latest.try_emplace(value->variable, value).first->second != value) {
      stale_read = {value, &reader};
    }
    if (is_derived(value) && !wanted_.contains(value->variable)) {
      reached.insert(value);
      needed.insert(value->maker);
      if (!is_input(value)) return;
    }
    const auto [entry, is_new] = leaf_numbers.try_emplace(value, leaves.size());
    if (is_new) leaves.push_back({value});
    leaves[entry->second].first_reader = &reader;
  };
  reach(request.in[0], request);
  for (const ir::Op* op : std::views::reverse(path_)) {
    if (!needed.contains(op)) continue;
    ops.push_back(op);
    if (op->regions.empty()) {
      for (const ir::Value* value : op->in) reach(value, *op);
    } else {
      for (const ir::Value* value : slice_nested(*op, reached).entering) reach(value, *op);
    }
  }
  std::ranges::reverse(ops);
  inputs.clear();
  unused = nullptr;
  for (const ir::Value* input : std::span(request.in).subspan(1)) {
    const auto [entry, is_unused] = latest.try_emplace(input->variable, input);
    unused = is_unused ? input : unused;
    inputs.push_back(entry->second);
  }
}

}  // namespace sluice::language
